// Keep the reader's place: across the language switch, and in a chapter from one visit to the next.
// A place is the number of a heading, since both languages have the same headings under other ids.
// A link that ends in #:4 goes to the fourth heading after the title.

document$.subscribe(() => {
  const headings = [...document.querySelectorAll(".md-content :is(h1, h2, h3, h4)[id]")];
  const top = (heading) => heading.getBoundingClientRect().top;
  const atEnd = () => scrollY + innerHeight >= document.documentElement.scrollHeight - 2;

  const current = () => {
    // A heading near the page's end cannot reach the top, so trust a link that led to it.
    const linked = headings.findIndex((heading) => heading.matches(":target"));
    if (linked >= 0 && atEnd() && top(headings[linked]) >= 0) return linked;
    const passed = (heading) => heading.offsetParent && top(heading) < innerHeight / 4;
    return scrollY > 0 ? Math.max(headings.findLastIndex(passed), 0) : 0;
  };

  const arrive = () => {
    const heading = headings[location.hash.match(/^#:(\d+)$/)?.[1]];
    if (heading) location.replace(`#${heading.id}`);
  };
  arrive();
  addEventListener("hashchange", arrive);

  const other = document.querySelector("a.language");
  const point = () => {
    other.search = location.search;
    other.hash = current() ? `:${current()}` : "";
  };
  for (const type of ["pointerdown", "focus", "click"]) other.addEventListener(type, point);

  const chapter = document.querySelector("meta[name=chapter]")?.content;
  if (!chapter) return;
  let noted;
  const remember = () => {
    // The last section is further reading, so a chapter is read once that comes into view.
    const place = { section: current(), ...(top(headings.at(-1)) < innerHeight && { read: true }) };
    if (JSON.stringify(place) === noted) return;
    noted = JSON.stringify(place);
    labMemory.note(chapter, place);
    labMemory.update((state) => (state.last = chapter));
  };
  // Opening a chapter at its top must not forget how far the reader had come in it.
  if (current()) remember();
  else labMemory.update((state) => (state.last = chapter));
  addEventListener("scroll", remember, { passive: true });
});
