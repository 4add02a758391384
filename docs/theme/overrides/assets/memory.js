// What the site remembers of its reader. It stays in this browser, and both languages share it.
//
//   {version: 1, last: "03_gpu", chapters: {"03_gpu": {read: false, section: 4}}}
//
// `section` counts headings, so that it means the same in both languages. Adding a field needs no
// new version, since `update` keeps those that it does not know. Changing one's meaning does.

const labMemory = (() => {
  const VERSION = 1;
  const KEY = `${__md_scope.pathname}.progress`; // as the theme does: one host may serve many sites
  const isObject = (value) => value?.constructor === Object;

  const stored = () => {
    try {
      return JSON.parse(localStorage.getItem(KEY));
    } catch {
      return null; // damaged, or the browser allows no storage: the site works without
    }
  };

  const read = () => {
    const state = stored();
    const usable = state?.version === VERSION && isObject(state.chapters);
    return usable ? state : { version: VERSION, last: null, chapters: {} };
  };

  const update = (change) => {
    if (stored()?.version > VERSION) return; // a newer page wrote it, and this one must not spoil it
    const state = read(); // afresh, since another tab may have written
    change(state);
    try {
      localStorage.setItem(KEY, JSON.stringify(state));
    } catch {} // full, or not allowed
  };

  const note = (name, fields) =>
    update((state) => (state.chapters[name] = { ...state.chapters[name], ...fields }));

  return { read, update, note };
})();
