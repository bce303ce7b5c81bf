// Plays an episode's images, and moves the line on its curves along.
//
// The server sends a clip: the images and readings of `count` steps from time `first` on. It is told
// the time ("seek") when the visitor stops somewhere, and when a time outside the clip is wanted.

const STEPS_A_SECOND = [5, 15, 30];

function make(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function build(root) {
  const player = { root, timer: null };
  const top = make("div", root, { className: "top" });
  player.screen = make("div", top, { className: "screen" });
  player.readings = make("dl", top);
  player.caption = make("p", root, { className: "caption" });
  const bar = make("div", root, { className: "bar" });
  const button = (textContent, ariaLabel, onclick) => make("button", bar, { textContent, ariaLabel, onclick });
  const stopAt = (time) => {
    pause(player);
    moveTo(player, time);
    tell(player);
  };
  player.toggle = button("Play", null, () => (player.timer ? stopAt(player.time) : play(player)));
  button("‹", "Previous step", () => stopAt(player.time - 1));
  button("›", "Next step", () => stopAt(player.time + 1));
  player.slider = make("input", bar, { type: "range", min: 0, ariaLabel: "Time in the episode" });
  player.slider.oninput = () => {
    pause(player);
    moveTo(player, Number(player.slider.value));
  };
  player.slider.onchange = () => tell(player);
  player.speed = make("select", bar, { ariaLabel: "Speed", onchange: () => player.timer && play(player) });
  for (const value of STEPS_A_SECOND) make("option", player.speed, { value, textContent: `${value} steps/s` });
  player.speed.selectedIndex = 1;
  return player;
}

const isLoaded = ({ clip, time }) => time >= clip.first && time < clip.first + clip.count;

function tell(player) {
  player.told = player.time;
  player.seek(player.time);
}

function play(player) {
  pause(player);
  const last = player.clip.length - 1;
  if (player.time === last) moveTo(player, 0);
  if (!isLoaded(player)) tell(player);
  player.toggle.textContent = "Pause";
  player.timer = setInterval(() => {
    if (!player.root.isConnected) return pause(player);
    if (!isLoaded(player)) return; // The next clip is on its way.
    moveTo(player, player.time + 1);
    if (player.time === last) pause(player);
    if (player.time === last || !isLoaded(player)) tell(player);
  }, 1000 / player.speed.value);
}

function pause(player) {
  clearInterval(player.timer);
  player.timer = null;
  player.toggle.textContent = "Play";
}

function moveTo(player, wanted) {
  const { clip, screen, readings, slider } = player;
  const time = (player.time = Math.min(Math.max(wanted, 0), clip.length - 1));
  Object.assign(slider, { max: clip.length - 1, value: time });
  const curves = document.querySelector(".st-key-episode-curves .bv-chart[data-drawn]");
  if (curves) Plotly.relayout(curves, { "shapes[0].x0": time, "shapes[0].x1": time });
  if (!isLoaded(player)) return;
  clip.cameras.forEach(([name, frames], number) => {
    const image = screen.children[number] ?? make("img", screen);
    Object.assign(image, { src: frames[time - clip.first], alt: `${name}, ${time} steps in`, title: name });
  });
  player.caption.textContent = clip.caption;
  readings.replaceChildren();
  const rows = clip.readings.map(([name, texts]) => [name, texts[time - clip.first]]);
  for (const [name, text] of [["steps in", time.toLocaleString("en")], ...rows]) {
    make("dt", readings, { textContent: name });
    make("dd", readings, { textContent: text });
  }
}

// Runs again whenever the clip or the selected step changes.
export default function ({ parentElement, data, setTriggerValue }) {
  const root = parentElement.querySelector(".bv-player") ?? make("div", parentElement, { className: "bv-player" });
  const player = (root.player ??= build(root));
  const [old, clip] = [player.clip, data.content];
  Object.assign(player, { clip, seek: (time) => setTriggerValue("seek", time) });
  const isSameEpisode = old?.episode === clip.episode;
  if (!isSameEpisode) {
    pause(player);
    player.screen.replaceChildren();
  }
  // A reply to what the player told must not set it back, but a step chosen elsewhere moves it.
  const keepsTime = isSameEpisode && (clip.time === player.told || clip.time === old.time);
  if (!keepsTime) player.told = null;
  moveTo(player, keepsTime ? player.time : clip.time);
}
