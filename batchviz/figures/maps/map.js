
// On a map the wheel zooms, a drag pans and a double click shows everything.
// `onZoom({times, tracks})` and `onPick({track, time})` tell of it.
function wireMap(element, state) {
  const LEAST_TIMES = 4;
  // While there are tracks to zoom in on, time is left alone once it is this short.
  const SHORT_TIMES = 128;
  const drawn = () => element.layout.meta.map;
  const rows = () => drawn().shown.length;
  const tracksPerRow = () => (drawn().area[1][1] - drawn().area[1][0]) / rows();

  // The axes count times and rows, with each cell centred on a whole number.
  function view() {
    const [start, stop] = element.layout.xaxis.range;
    const [bottom, top] = element.layout.yaxis.range;
    const track = (row) => drawn().area[1][0] + (row + 0.5) * tracksPerRow();
    return { times: [start + 0.5, stop + 0.5], tracks: [track(top), track(bottom)] };
  }
  function ranges({ times, tracks }) {
    const row = (track) => (track - drawn().area[1][0]) / tracksPerRow() - 0.5;
    return { "xaxis.range": times.map((time) => time - 0.5), "yaxis.range": [row(tracks[1]), row(tracks[0])] };
  }

  // A window scaled around the point at `share` of it, moved by `shift` of its length, and kept in bounds.
  function moved([start, stop], factor, share, shift, least, extent) {
    const length = Math.min(Math.max(Math.round((stop - start) * factor), least), extent);
    const first = Math.round(start + (share + shift) * (stop - start) - share * length);
    const kept = Math.min(Math.max(first, 0), extent - length);
    return [kept, kept + length];
  }
  function change(factor, { across = 0.5, down = 0.5, right = 0, lower = 0 } = {}) {
    const { times, tracks } = view();
    const [width, count] = drawn().size;
    const hasMoreTracks = state.onZoom && tracks[1] - tracks[0] > rows() + 0.5;
    const holdsTime = factor < 1 && hasMoreTracks && times[1] - times[0] <= SHORT_TIMES;
    const wanted = {
      times: moved(times, holdsTime ? 1 : factor, across, right, LEAST_TIMES, width),
      // With no server to draw other tracks, those that are drawn stay.
      tracks: state.onZoom ? moved(tracks, factor, down, lower, rows(), count) : drawn().area[1],
    };
    Plotly.relayout(element, ranges(wanted));
  }

  element.on("plotly_relayout", (changed) => {
    if (!Object.keys(changed).some((key) => /^[xy]axis\.range/.test(key))) return;
    clearTimeout(state.telling);
    const isWheeling = performance.now() - state.wheeled < WHEEL_PAUSE_MS;
    state.telling = setTimeout(() => {
      const { times, tracks } = view();
      const whole = (window) => window.map((edge) => Math.max(Math.round(edge), 0));
      state.onZoom?.({ times: whole(times), tracks: whole(tracks) });
    }, isWheeling ? WHEEL_PAUSE_MS : 0);
  });

  // Where an event is, as shares of the rows' width and height. The curve lies below 1.
  function placeOf({ clientX, clientY }) {
    const area = element.querySelector(".xy .nsewdrag").getBoundingClientRect();
    return { across: (clientX - area.left) / area.width, down: (clientY - area.top) / area.height };
  }
  const isInside = ({ across, down }) => Math.min(across, down) >= 0 && Math.max(across, down) < 1;

  element.addEventListener("wheel", (event) => {
    const { times, tracks } = view();
    const [width, count] = drawn().size;
    const showsAll = times[1] - times[0] >= width && tracks[1] - tracks[0] >= count - 0.5;
    // With nothing left to zoom out to, the wheel scrolls the page.
    if (!isInside(placeOf(event)) || !event.deltaY || (event.deltaY > 0 && showsAll)) return;
    event.preventDefault();
    state.wheeled = performance.now();
    change(event.deltaY > 0 ? 1.25 : 0.8, placeOf(event));
  }, { passive: false });

  onClick(element, state, (event, isDouble) => {
    const place = placeOf(event);
    if (!isInside(place)) return;
    const [start, stop] = view().times;
    const [bottom, top] = element.layout.yaxis.range;
    const track = drawn().shown[Math.round(top + place.down * (bottom - top))];
    if (isDouble) change(Infinity);
    else if (track !== undefined) state.onPick?.({ track, time: start + place.across * (stop - start) });
  });

  addButtons(element, [
    ["‹", "Move left", () => change(1, { right: -0.5 })],
    ["−", "Zoom out", () => change(3)],
    ["+", "Zoom in", () => change(1 / 3)],
    ["›", "Move right", () => change(1, { right: 0.5 })],
    ["↑", "Move up", () => change(1, { lower: -0.5 }), "bv-vertical"],
    ["↓", "Move down", () => change(1, { lower: 0.5 }), "bv-vertical"],
    ["all", "Show all rows", () => change(Infinity)],
  ]);
}
