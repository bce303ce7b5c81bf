
// With no server to bin the timeline again, a zoom draws the narrowest zoom level that holds the view.

function inflate(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function selectSlice(section, index) {
  section.querySelector(".slices .selected")?.classList.remove("selected");
  const row = section.querySelector(`.slices [data-slice="${index}"]`);
  if (!row) return;
  row.classList.add("selected");
  const box = row.closest(".bv-scroll");
  box.scrollTop = row.offsetTop - box.querySelector("thead").offsetHeight - 3 * row.offsetHeight;
}

function wireTimelineLevels(section, { levels, whole }) {
  const element = section.querySelector(".timeline");
  const width = ({ rows }) => rows[1] - rows[0];
  let chosen = levels[0];

  function draw([start, stop]) {
    const holding = [chosen, ...levels].filter(({ rows }) => rows[0] <= start && stop <= rows[1]);
    const narrowest = holding.sort((a, b) => width(a) - width(b))[0];
    // The figure of the whole batch has eight times the bins of a level, so it serves for a third of the batch or more.
    const isFiner = narrowest && width(narrowest) <= Math.max(whole.layout.meta.extent / 3, stop - start);
    const { data, layout } = structuredClone(isFiner ? narrowest.figure : whole);
    layout.xaxis.range = [start, stop];
    Object.assign(layout.shapes[0], { x0: start, x1: stop });
    return drawFigure(element, { data, layout }, { onZoom: draw });
  }

  for (const button of section.querySelectorAll("[data-level]")) {
    button.onclick = () => {
      chosen = levels[button.dataset.level];
      Plotly.relayout(element, { "xaxis.range": [...chosen.rows] });
      selectSlice(section, chosen.slice);
      element.scrollIntoView({ block: "nearest", behavior: "smooth" });
    };
  }
  selectSlice(section, chosen.slice);
  return draw(chosen.rows);
}

for (const button of document.querySelectorAll(".copy")) {
  button.onclick = () => getSelection().selectAllChildren(button.nextElementSibling);
}

Promise.all([inflate("plotly"), inflate("figures")]).then(([plotly, figures]) => {
  document.head.append(Object.assign(document.createElement("script"), { textContent: plotly }));
  const sections = document.querySelectorAll(".batch");
  JSON.parse(figures).forEach(({ timeline, map }, position) => {
    const section = sections[position];
    const wire = () => {
      if (timeline) wireTimelineLevels(section, timeline);
      if (map) drawFigure(section.querySelector(".map"), map);
    };
    if (section.open === false) section.addEventListener("toggle", wire, { once: true });
    else wire();
  });
});
