// Draws a batchviz figure with plotly.js, in the colours and the font of the page around it.
//
// On a timeline the wheel zooms, a drag pans, a click on the strip moves the view there and a
// double click shows everything. `onZoom([start, stop])` and `onPick({lane, row})` tell of it.

// The wheel is taken to have stopped after this long.
const WHEEL_PAUSE_MS = 150;
// In a narrower figure, a legend would lie on the buttons, and gaps would swallow a strip's cells.
const LEAST_ROOMY_WIDTH = 480;

function drawFigure(element, figure, handlers = {}) {
  if (!element.isConnected) return Promise.resolve();
  const state = (element.batchviz ??= {});
  const page = getComputedStyle(element);
  // A page is dark if its text is light, which the green channel tells.
  const isDark = page.color.match(/[\d.]+/g)[1] > 128;
  const text = JSON.stringify(figure);
  Object.assign(state, handlers, { figure });
  const midZoom = performance.now() - state.wheeled < WHEEL_PAUSE_MS;
  if (midZoom || (text === state.text && isDark === state.isDark)) return Promise.resolve();
  Object.assign(state, { text, isDark });

  const dark = new Map(isDark ? Object.entries(figure.layout.meta.dark) : []);
  const { data, layout } = JSON.parse(text, (_, value) => dark.get(value) ?? value);
  layout.font.family = page.fontFamily;
  if (element.offsetWidth > 0 && element.offsetWidth < LEAST_ROOMY_WIDTH) {
    if (layout.meta.lanes || layout.meta.map) layout.showlegend = false;
    for (const trace of data) delete trace.xgap;
  }
  element.setAttribute("role", "group");
  element.setAttribute("aria-label", layout.meta.label);
  element.style.height = `${layout.height}px`;

  // A reply to an earlier zoom must not undo a later one.
  if (state.wanted && performance.now() < state.patience && `${layout.xaxis.range}` !== `${state.wanted}`) {
    layout.xaxis.range = [...state.wanted];
    state.text = null;
  } else {
    state.wanted = null;
  }
  const config = { displayModeBar: false, scrollZoom: !!layout.meta.lanes, doubleClick: false, showTips: false };
  return Plotly.react(element, data, layout, config).then(() => {
    element.dataset.drawn = Number(element.dataset.drawn ?? 0) + 1;
    if (!state.wired) wire();
    const { size, shown } = layout.meta.map ?? {};
    for (const button of element.querySelectorAll(".bv-vertical")) {
      button.hidden = !state.onZoom || shown.length === size[1];
    }
  });

  function wire() {
    state.wired = true;
    new ResizeObserver(() => {
      if (element.offsetWidth && Math.abs(element.offsetWidth - element._fullLayout.width) > 1) {
        Plotly.relayout(element, { width: null, autosize: true, height: state.figure.layout.height });
      }
    }).observe(element);
    // A change of theme is a change of the inherited text colour.
    element.style.transition = "color 1ms";
    element.addEventListener("transitionend", () => drawFigure(element, state.figure));
    if (layout.meta.lanes) wireTimeline(element, state);
    else if (layout.meta.map) wireMap(element, state);
    else element.on("plotly_click", ({ points }) => state.onPick?.(points[0].customdata ?? points[0].x));
  }
}

function wireTimeline(element, state) {
  const extent = () => element.layout.meta.extent;
  const view = () => element.layout.xaxis.range;

  function show(middle, width) {
    width = Math.min(Math.max(width, 4), extent());
    const start = Math.min(Math.max(middle - width / 2, 0), extent() - width);
    Plotly.relayout(element, { "xaxis.range": [start, start + width] });
  }
  const scale = (factor, shift = 0) => {
    const [start, stop] = view();
    show((start + stop) / 2 + shift * (stop - start), factor * (stop - start));
  };

  element.on("plotly_relayout", (change) => {
    if (!Object.keys(change).some((key) => key.startsWith("xaxis.range"))) return;
    const start = Math.min(Math.max(Math.round(view()[0]), 0), extent() - 1);
    const stop = Math.min(Math.max(Math.round(view()[1]), start + 1), extent());
    Object.assign(state, { wanted: [start, stop], patience: performance.now() + 3000, wheeled: -1e9 });
    if (state.onZoom) state.onZoom([start, stop]);
    else Plotly.relayout(element, { "shapes[0].x0": start, "shapes[0].x1": stop });
  });
  element.addEventListener("wheel", (event) => {
    // With nothing left to zoom out to, the wheel scrolls the page.
    if (event.deltaY > 0 && view()[1] - view()[0] >= extent()) event.stopPropagation();
    else state.wheeled = performance.now();
  }, { capture: true, passive: true });

  onClick(element, state, ({ clientX, clientY }, isDouble) => {
    const area = element.querySelector(".nsewdrag").getBoundingClientRect();
    const share = (clientX - area.left) / area.width;
    const y = clientY - area.top;
    if (share < 0 || share > 1 || y < 0 || y > area.height) return;
    const [start, stop] = view();
    const [lane] = element.layout.meta.lanes.findLast(([, top]) => top - 5 <= y) ?? ["whole"];
    if (isDouble) scale(Infinity);
    else if (lane === "whole") show(share * extent(), Math.min(stop - start, extent() / 4));
    else state.onPick?.({ lane, row: start + share * (stop - start) });
  });

  addButtons(element, [
    ["‹", "Move left", () => scale(1, -0.5)],
    ["−", "Zoom out", () => scale(3)],
    ["+", "Zoom in", () => scale(1 / 3)],
    ["›", "Move right", () => scale(1, 0.5)],
    ["all", "Show all rows", () => scale(Infinity)],
  ]);
}

// Calls `act(event, isDouble)` for a click that is no drag.
// plotly reports no click on a filled shape, and covers the page while the button is down.
function onClick(element, state, act) {
  element.addEventListener("pointerdown", (down) => {
    if (down.button || down.target.closest("button")) return;
    addEventListener("pointerup", (up) => {
      if (Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > 4) return;
      const isDouble = up.timeStamp - state.clicked < 300;
      state.clicked = up.timeStamp;
      act(up, isDouble);
    }, { once: true, capture: true });
  }, { capture: true });
}

function addButtons(element, buttons) {
  const bar = document.createElement("div");
  bar.style.cssText = "position:absolute;left:0;top:0;z-index:2;display:flex;gap:3px";
  for (const [sign, label, onclick, className = ""] of buttons) {
    const button = Object.assign(document.createElement("button"), { textContent: sign, title: label, onclick, className });
    button.setAttribute("aria-label", label);
    button.style.cssText =
      "min-width:24px;height:21px;padding:0 5px;font:inherit;font-size:12px;line-height:1;color:inherit;" +
      "background:none;border:1px solid #8884;border-radius:5px;cursor:pointer;opacity:.8";
    bar.append(button);
  }
  element.style.position = "relative";
  element.append(bar);
}
