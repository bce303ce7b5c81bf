
// A figure as a Streamlit component. This runs again whenever the figure changes.
export default function ({ parentElement, data, setTriggerValue }) {
  const element = parentElement.querySelector(".bv-chart") ?? parentElement.appendChild(document.createElement("div"));
  element.classList.add("bv-chart");
  element.style.height = `${data.content.layout.height}px`;
  const teller = (event) => (data.events.includes(event) ? (value) => setTriggerValue(event, value) : null);
  loadFigureScripts().then(
    () => drawFigure(element, data.content, { onZoom: teller("zoom"), onPick: teller("pick") }),
    () => {},
  );
}
