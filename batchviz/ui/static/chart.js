
// A figure as a Streamlit component. This runs again whenever the figure changes.
export default function ({ parentElement, data, setTriggerValue }) {
  window.plotlyLoaded ??= new Promise((onload, onerror) =>
    document.head.append(Object.assign(document.createElement("script"), { src: "api/plotly.min.js", onload, onerror })),
  );
  const element = parentElement.querySelector(".bv-chart") ?? parentElement.appendChild(document.createElement("div"));
  element.classList.add("bv-chart");
  element.style.height = `${data.content.layout.height}px`;
  const teller = (event) => (data.events.includes(event) ? (value) => setTriggerValue(event, value) : null);
  window.plotlyLoaded.then(
    () => drawFigure(element, data.content, { onZoom: teller("zoom"), onPick: teller("pick") }),
    () => (window.plotlyLoaded = null), // The next figure tries again.
  );
}
