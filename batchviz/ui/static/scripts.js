
// Loads a script once for all figures. If that fails, the next figure tries again.
function load(src) {
  const loading = (window.batchvizScripts ??= {});
  return (loading[src] ??= new Promise((onload, onerror) =>
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror })),
  ).catch((error) => {
    delete loading[src];
    throw error;
  }));
}

const loadFigureScripts = () => Promise.all([load("api/plotly.min.js"), load("api/figures.js")]);
