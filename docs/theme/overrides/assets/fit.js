// Fit wide things to a narrow screen: a table becomes a list of cards, and a box that scrolls says so.

document$.subscribe(() => {
  // By now the theme has wrapped the tables.
  const PROSE = 32; // characters, from which a cell is a sentence and needs room to wrap in
  const narrow = matchMedia("(max-width: 45em)");

  const label = (table) => {
    const [head, ...rows] = table.rows;
    for (const cell of rows.flatMap((row) => [...row.cells])) {
      const text = cell.textContent.trim();
      const wide = text.match(/\p{Script=Han}/gu)?.length ?? 0; // these count twice
      cell.dataset.label = head.cells[cell.cellIndex]?.textContent.trim() ?? "";
      cell.classList.toggle("prose", text.length + wide > PROSE);
    }
  };

  const stack = (box) => {
    box.classList.remove("stacked");
    box.classList.toggle("stacked", narrow.matches && box.scrollWidth > box.clientWidth);
  };

  const mark = (box) => {
    const more = box.scrollWidth - box.clientWidth - box.scrollLeft > 1;
    box.classList.toggle("more-to-the-right", more);
    // A box that scrolls must take the focus, or a keyboard cannot scroll it.
    if (box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight) box.tabIndex = 0;
    else box.removeAttribute("tabindex");
  };

  const widths = new WeakMap();
  const observer = new ResizeObserver((entries) => {
    const boxes = entries.map(({ target }) => target);
    // Stacking changes a box's height, which an observer may not do until the next frame.
    requestAnimationFrame(() => {
      for (const box of boxes) {
        if (box.matches(".md-typeset__scrollwrap") && widths.get(box) !== box.clientWidth) stack(box);
        widths.set(box, box.clientWidth);
      }
      boxes.forEach(mark);
    });
  });

  for (const box of document.querySelectorAll("article .md-typeset__scrollwrap")) {
    label(box.querySelector("table"));
    stack(box); // at once, so that a link to a heading further down still lands on it
  }
  const scrolling = ".md-typeset__scrollwrap, .output-text, .output-html, div.arithmatex, pre > code";
  for (const box of document.querySelector(".md-content").querySelectorAll(scrolling)) {
    observer.observe(box);
    box.addEventListener("scroll", () => mark(box), { passive: true });
  }
});
