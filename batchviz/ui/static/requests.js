// Reaching the app's routes, and telling the visitor how that goes.

// Behind a proxy the app lies under a prefix. Every page is one step below that.
const ROOT = new URL(".", performance.getEntriesByType("navigation")[0].name);

function toast(text, { share = null, isError = false, seconds = 0 } = {}) {
  document.querySelector(".bv-toast")?.remove();
  if (!text) return;
  const box = Object.assign(document.createElement("div"), { textContent: text, onclick: () => box.remove() });
  box.className = isError ? "bv-toast error" : "bv-toast";
  box.setAttribute("role", isError ? "alert" : "status");
  if (share !== null) box.append(Object.assign(document.createElement("progress"), { value: share }));
  document.querySelector(".stApp").append(box);
  if (seconds) setTimeout(() => box.remove(), 1000 * seconds);
}

// Returns `{ response, body }` or `{ error }`. While the app is away, as in a restart, it keeps trying.
async function request(path, options, waiting) {
  for (;;) {
    try {
      const response = await fetch(new URL(path, ROOT), options);
      const body = await response.blob();
      if (response.ok) return { response, body };
      const isOurs = response.headers.get("content-type") === "application/json";
      if (isOurs) return JSON.parse(await body.text());
      // A proxy answers 502 or more for an app that is not there.
      if (response.status < 502) return { error: `The server answered ${response.status}.` };
    } catch {}
    toast(`batchviz is not answering. ${waiting}`);
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

const visitorName = () => localStorage.getItem("batchviz name") ?? "";
const setVisitorName = (name) => localStorage.setItem("batchviz name", name);
