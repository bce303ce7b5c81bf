
// Forms whose text is never lost. Each has a `data-key`, and its field named "text" is its draft.
// Drafts, and the changes that are still to be sent, are in the tab's storage, which outlives a reload.

const keyOf = (node) => node.dataset?.key;
const draftName = (form) => `batchviz draft ${keyOf(form)}`;
const pinName = (form) => `batchviz pin ${keyOf(form)}`;
const outbox = () => JSON.parse(sessionStorage.getItem("batchviz outbox") ?? "[]");
const setOutbox = (changes) => sessionStorage.setItem("batchviz outbox", JSON.stringify(changes));

// Makes `old` look like `fresh`. No element that stays is moved or replaced, for it would lose the focus.
function morph(old, fresh) {
  const keyed = new Map([...old.children].filter(keyOf).map((child) => [keyOf(child), child]));
  const plain = [...old.childNodes].filter((child) => !keyOf(child));
  const pairs = [...fresh.childNodes].map((child) => {
    const twin = keyOf(child) ? keyed.get(keyOf(child)) : plain.shift();
    return [twin?.nodeName === child.nodeName ? twin : null, child];
  });
  const kept = new Set(pairs.map(([twin]) => twin));
  for (const child of [...old.childNodes]) if (!kept.has(child)) child.remove();
  let previous = null;
  for (const [twin, child] of pairs) {
    if (!twin) {
      old.insertBefore(child, previous ? previous.nextSibling : old.firstChild);
    } else if (!twin.isEqualNode(child)) {
      if (twin.nodeType === Node.TEXT_NODE) twin.data = child.data;
      for (const { name, value } of child.attributes ?? []) twin.setAttribute(name, value);
      if (twin.nodeType === Node.ELEMENT_NODE) morph(twin, child);
    }
    previous = twin ?? child;
  }
}

function restore(root) {
  for (const form of root.querySelectorAll("form")) {
    const { text, author } = form.elements;
    const draft = sessionStorage.getItem(draftName(form));
    if (author && author.value !== visitorName()) author.value = visitorName();
    if (draft === null || draft === text.value) continue;
    text.value = draft;
    form.closest("details")?.setAttribute("open", "");
  }
}

// The menu shows its first pin, which follows the selection, until the visitor picks one for the draft.
function restorePin(root) {
  const menu = root.querySelector("select");
  if (!menu) return;
  const picked = JSON.parse(sessionStorage.getItem(pinName(menu.form)));
  const isPicked = (option) => option.text === picked?.text;
  if (picked && ![...menu.options].some(isPicked)) menu.add(new Option(picked.text, picked.value));
  menu.selectedIndex = Math.max([...menu.options].findIndex(isPicked), 0);
}

// Moves a draft whose thread is gone into the field for a new note.
function rescue(root, draft) {
  const [text, composer] = [sessionStorage.getItem(draft), root.querySelector(".bv-composer")];
  if (!text || !composer) return;
  sessionStorage.setItem(draftName(composer), `${composer.elements.text.value}\n${text}`.trimStart());
  sessionStorage.removeItem(draft);
  restore(root);
  composer.elements.text.focus();
  toast("Someone has deleted that note. What you wrote is in the field for a new one.", { isError: true });
}

function submit(event) {
  event.preventDefault();
  const form = event.target;
  const button = event.submitter ?? form.querySelector("button");
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  const fields = { ...Object.fromEntries(new FormData(form)), action: button.value, author: visitorName(), was: form.was };
  // The key lets the server tell a note that is sent again from a second one.
  fields.key = crypto.getRandomValues(new BigUint64Array(2)).join("-");
  setOutbox([...outbox(), { draft: draftName(form), fields }]);
  sessionStorage.removeItem(draftName(form));
  sessionStorage.removeItem(pinName(form));
  const { text } = form.elements;
  if (!text.defaultValue) text.value = "";
  form.closest("details")?.removeAttribute("open");
  sendAll();
}

async function sendAll() {
  const shared = window.batchvizForms;
  if (shared.isSending) return;
  shared.isSending = true;
  for (let next; (next = outbox()[0]); setOutbox(outbox().slice(1))) {
    const options = { method: "POST", body: JSON.stringify(next.fields) };
    const { error } = await request("api/changes", options, "What you wrote will be saved when it is back.");
    toast(error, { isError: true });
    if (error) {
      sessionStorage.setItem(next.draft, next.fields.text + (sessionStorage.getItem(next.draft) ?? ""));
      for (const root of document.querySelectorAll(".bv-forms")) {
        restore(root);
        const isShown = [...root.querySelectorAll("form")].some((form) => draftName(form) === next.draft);
        if (!isShown && next.fields.note) rescue(root, next.draft);
      }
    } else {
      shared.onSaved();
    }
  }
  shared.isSending = false;
}

function listen(root) {
  root.addEventListener("submit", submit);
  root.addEventListener("input", ({ target }) => {
    if (target.name === "text") sessionStorage.setItem(draftName(target.form), target.value);
    if (target.name === "author") setVisitorName(target.value);
    if (target.name === "pin") {
      const { text, value } = target.selectedOptions[0];
      sessionStorage.setItem(pinName(target.form), JSON.stringify({ text, value }));
    }
  });
  root.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
    if (key === "Enter" && (ctrlKey || metaKey) && target.matches("textarea")) target.form.requestSubmit();
  });
  // Opening an editor shows the note as it is now, unless there is a draft. `was` lets the server
  // tell if a colleague changes it meanwhile.
  root.addEventListener("toggle", ({ target }) => {
    const form = target.querySelector("form");
    form.was = form.elements.text.defaultValue;
    if (target.open && sessionStorage.getItem(draftName(form)) === null) form.reset();
  }, { capture: true });
}

// Runs again whenever the HTML changes.
export default function ({ parentElement, data, setTriggerValue }) {
  let root = parentElement.querySelector(".bv-forms");
  if (!root) {
    root = parentElement.appendChild(Object.assign(document.createElement("div"), { className: "stHtml bv-forms" }));
    listen(root);
  }
  const [composer, ...others] = root.querySelectorAll("form");
  morph(root, Object.assign(document.createElement("template"), { innerHTML: data }).content);
  restore(root);
  restorePin(root);
  if (composer?.isConnected) others.filter((form) => !form.isConnected).forEach((form) => rescue(root, draftName(form)));
  window.batchvizForms ??= {};
  window.batchvizForms.onSaved = () => root.isConnected && setTriggerValue("saved", Date.now());
  sendAll();
}
