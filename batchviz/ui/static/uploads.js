
// Sends files straight to the upload route, which writes them to disk as they come.

function post({ name, body }) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("POST", new URL(`api/upload?${new URLSearchParams({ name })}`, ROOT));
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => toast(`Uploading ${name}`, { share: loaded / (total || 1) });
    request.onloadend = () => resolve(request.response ?? { error: "The upload did not reach batchviz." });
    request.send(body);
  });
}

// Each parcel is a file, or a folder as a form. One that fails does not stop the others.
async function upload(parcels, go) {
  const ids = [];
  const errors = [];
  const text = {};
  for (const parcel of parcels) {
    const { stored = [], tokenizer, error } = await post(parcel);
    ids.push(...stored);
    if (tokenizer) text.tokenizer = tokenizer;
    if (error) errors.push(`${parcel.name}: ${error}`);
  }
  toast(errors.join("\n"), { isError: true });
  if (ids.length) go({ entry: ids[0], seq_lens: "", page: ids.length > 1 ? "workspace" : "overview", ...text });
  else if (text.tokenizer) {
    go(text);
    if (!errors.length) toast("Token ids are now shown as text, by this tokenizer.", { seconds: 4 });
  }
}

function folderParcel(name, pathsAndFiles) {
  const body = new FormData();
  for (const [path, file] of pathsAndFiles) body.append("file", file, path.slice(name.length + 1));
  return { name, body };
}

async function filesUnder(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((ok, fail) => entry.file(ok, fail))]];
  const reader = entry.createReader();
  const found = [];
  for (let some; (some = await new Promise((ok, fail) => reader.readEntries(ok, fail))).length; ) {
    found.push(...(await Promise.all(some.map(filesUnder))).flat());
  }
  return found;
}

function droppedParcels({ items }) {
  const dropped = [...items].filter((item) => item.kind === "file");
  return Promise.all(
    dropped.map(async (item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? folderParcel(entry.name, await filesUnder(entry)) : { name: file.name, body: file };
    }),
  );
}

function choose(isFolder, go) {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple: true, webkitdirectory: isFolder });
  input.onchange = () => {
    const files = [...input.files];
    const folder = () =>
      folderParcel(files[0].webkitRelativePath.split("/")[0], files.map((file) => [file.webkitRelativePath, file]));
    if (files.length) upload(isFolder ? [folder()] : files.map((body) => ({ name: body.name, body })), go);
  };
  input.click();
}
