// Typeset the formulas, start the widgets, and mend the theme's search box and tooltips.
// main.html has loaded what this page needs.

for (const element of document.querySelectorAll(".arithmatex")) {
  const formula = element.textContent.trim().slice(2, -2); // without \( \) or \[ \]
  katex.render(formula, element, {
    displayMode: element.tagName === "DIV",
    throwOnError: false,
    strict: false, // Chinese text in a formula is fine
  });
}

for (const element of document.querySelectorAll("[data-widget]")) {
  const options = JSON.parse(element.querySelector("script").textContent);
  element.replaceChildren();
  labWidgets[element.dataset.widget](element, options, document.documentElement.lang);
}

for (const query of document.querySelectorAll(".md-search__input")) {
  query.closest(".md-search").ariaLabel = query.ariaLabel;
  // The theme listens only for keys, which pasting, dictation and an input method need not press.
  query.addEventListener("input", () => query.dispatchEvent(new KeyboardEvent("keyup")));
}

// Escape hides the open tooltip, and leaves the focus where it is. Asking again shows it again.
const hideTooltips = (hidden) => document.body.classList.toggle("tooltips-hidden", hidden);
document.addEventListener("keydown", (event) => event.key === "Escape" && hideTooltips(true));
for (const type of ["focusin", "pointerover", "pointerdown"]) {
  document.addEventListener(type, ({ target }) => {
    if (target.closest("abbr, a, button")) hideTooltips(false);
  });
}
