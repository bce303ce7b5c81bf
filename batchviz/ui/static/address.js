// Puts the view in the address. Unlike st.query_params, this adds nothing to the history for each zoom.
export default function ({ data }) {
  const { page, view } = data.content;
  const root = new URL(".", performance.getEntriesByType("navigation")[0].name);
  history.replaceState(history.state, "", `${root}${page}?${new URLSearchParams(view)}`.replace(/\?$/, ""));
  document.body.dataset.page = page;
}
