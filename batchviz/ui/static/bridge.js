
// The clipboard API is missing on a plain http:// host, where colleagues work; this is not.
function copy(text) {
  const put = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
  document.addEventListener("copy", put, { once: true });
  document.execCommand("copy");
}

async function download(address) {
  toast("Preparing the download…");
  const { response, body, error } = await request(address, {}, "The download will start when it is back.");
  toast(error, { isError: true });
  if (error) return;
  const name = decodeURIComponent(response.headers.get("content-disposition").split("''")[1]);
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(body), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// A poll that leaves just after a click on a page's link still names the old page, and Streamlit
// then stays there. So the link is clicked again, unless the visitor has done something since.
function insistOnPageLinks() {
  let wanted = null;
  const note = ({ target, isTrusted, ctrlKey, metaKey, shiftKey }) => {
    if (!isTrusted) return;
    const link = ctrlKey || metaKey || shiftKey ? null : target.closest?.("[data-testid=stPageLink-NavLink]");
    wanted = link && { href: link.getAttribute("href"), looks: 5 };
  };
  for (const type of ["click", "keydown", "drop", "popstate"]) addEventListener(type, note, { capture: true });
  setInterval(() => {
    if (!wanted || document.querySelector(".stApp").dataset.testScriptState !== "notRunning") return;
    const { href } = wanted;
    if (--wanted.looks === 0) wanted = null;
    if (document.body.dataset.page === href.split("?")[0].split("/").pop()) return;
    const links = document.querySelectorAll("[data-testid=stPageLink-NavLink]");
    [...links].find((link) => link.getAttribute("href") === href)?.click();
  }, 1000);
}

// Streamlit starts a new session, as after a restart, from the address that it last knew of. That
// is the one that the tab was opened with, unless it is told of the present one when the link is
// lost. That also ends its polls, so it is told again when the link is back, which runs the page.
function keepAddressForRestart() {
  const app = document.querySelector(".stApp");
  new MutationObserver((changes) => {
    const states = [app.dataset.testConnectionState, ...changes.map(({ oldValue }) => oldValue)];
    if (states.includes("CONNECTED")) dispatchEvent(new PopStateEvent("popstate"));
  }).observe(app, { attributeFilter: ["data-test-connection-state"], attributeOldValue: true });
}

function listen(bridge) {
  keepAddressForRestart();
  // plotly.js takes a second to load, which the first figure need not wait for.
  loadFigureScripts().catch(() => {});
  insistOnPageLinks();
  const go = (patch) => bridge.tell("go", patch);
  const hovering = (is) => document.body.classList.toggle("bv-dropping", is);
  document.addEventListener("click", ({ target }) => {
    const asked = target.closest("[data-go],button")?.dataset ?? {};
    if (asked.go) go(JSON.parse(asked.go));
    // A link that changes the picture may be far below it.
    if (asked.go && JSON.parse(asked.go).picture) document.querySelector(".st-key-panel-picture")?.scrollIntoView({ block: "nearest", behavior: "smooth" });
    if (asked.choose) choose(asked.choose === "folder", go);
    if (asked.download) download(asked.download);
    if (asked.follow) bridge.tell("follow", Number(asked.follow));
    if ("rename" in asked) setVisitorName(prompt("Your name", visitorName()) ?? visitorName());
    if (asked.copy) {
      const link = new URL(location);
      link.searchParams.delete("follow"); // It leads to this batch, and not to the newest.
      copy(link.href);
      toast("Link copied. It holds this view, and no token.", { seconds: 3 });
    }
  });
  // Until the session knows the name: it may be a new one, as after a restart, or have missed it.
  setInterval(() => {
    const isConnected = document.querySelector(".stApp").dataset.testConnectionState === "CONNECTED";
    if (isConnected && bridge.knownName !== visitorName()) bridge.tell("name", visitorName());
  }, 2000);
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

export default function ({ data, setTriggerValue }) {
  if (!window.batchvizBridge) listen((window.batchvizBridge = {}));
  Object.assign(window.batchvizBridge, { tell: setTriggerValue, knownName: data.content.name ?? "" });
}
