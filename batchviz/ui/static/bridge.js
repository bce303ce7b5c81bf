
// The clipboard API is missing on a plain http:// host, where colleagues work; this is not.
function copy(text) {
  const put = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
  document.addEventListener("copy", put, { once: true });
  document.execCommand("copy");
}

function listen(bridge) {
  const go = (patch) => bridge.tell("go", patch);
  const hovering = (is) => document.body.classList.toggle("bv-dropping", is);
  document.addEventListener("click", ({ target }) => {
    const { go: patch, copy: what, choose: kind } = target.closest("[data-go],[data-copy],[data-choose]")?.dataset ?? {};
    if (patch) go(JSON.parse(patch));
    // A link that changes the picture may be far below it.
    if (patch && JSON.parse(patch).picture) document.querySelector(".st-key-panel-picture")?.scrollIntoView({ block: "nearest", behavior: "smooth" });
    if (kind) choose(kind === "folder", go);
    if (what) {
      copy(location.origin + bridge.exactLink);
      toast("Link copied. It holds this view, and no token.", { seconds: 3 });
    }
  });
  document.addEventListener("input", ({ target }) => {
    if (!target.closest(".st-key-author")) return;
    document.cookie = `batchviz_name=${encodeURIComponent(target.value)};path=/;max-age=31536000;samesite=lax`;
  });
  document.addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) (event.preventDefault(), hovering(true));
  });
  document.addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || hovering(false));
  document.addEventListener("drop", async (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    hovering(false);
    upload(await droppedParcels(event.dataTransfer), go);
  });
}

// Runs again whenever the view changes.
export default function ({ data, setTriggerValue }) {
  const { page, view } = data.content;
  const link = (params) => `/${page}?${new URLSearchParams(params)}`.replace(/\?$/, "");
  if (!window.batchvizBridge) listen((window.batchvizBridge = {}));
  const { follow, ...exact } = view;
  Object.assign(window.batchvizBridge, { tell: setTriggerValue, exactLink: link(exact) });
  // Unlike st.query_params, this adds nothing to the history for each zoom.
  history.replaceState(history.state, "", link(view));
}
