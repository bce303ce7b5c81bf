// Loads a script once for all figures. If that fails, the next figure tries again.
function load(src) {
  const loading = (window.batchvizScripts ??= {});
  return (loading[src] ??= new Promise((onload, onerror) =>
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror })),
  ).catch((error) => {
    delete loading[src];
    throw error;
  }));
}

// A figure as a Streamlit component. This runs again whenever the figure changes.
export default function ({ parentElement, data, setTriggerValue }) {
  const element = parentElement.querySelector(".bv-chart") ?? parentElement.appendChild(document.createElement("div"));
  element.classList.add("bv-chart");
  element.style.height = `${data.content.layout.height}px`;
  const teller = (event) => (data.events.includes(event) ? (value) => setTriggerValue(event, value) : null);
  Promise.all([load("api/plotly.min.js"), load("api/figures.js")]).then(
    () => drawFigure(element, data.content, { onZoom: teller("zoom"), onPick: teller("pick") }),
    () => {},
  );
}
