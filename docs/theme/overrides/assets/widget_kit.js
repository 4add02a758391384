// What the widgets are made of. Every control is a native one, so a keyboard can work it.

const labWidgets = {};

function labKit(element, lang) {
  const DRAWN = ["svg", "g", "rect", "path", "circle", "text"];
  const set = (node, attributes) => {
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const add = (parent, tag, attributes = {}, text = "") => {
    const node = DRAWN.includes(tag)
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag);
    node.textContent = text;
    return parent.appendChild(set(node, attributes));
  };

  let form;
  const controls = () => (form ??= add(element, "div", { class: "controls" }));
  const row = (title) => {
    const label = add(controls(), "label");
    add(label, "span", {}, title);
    return label;
  };

  return {
    set,
    add,
    say: (english, chinese) => (lang.startsWith("zh") ? chinese : english),
    number: (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits }),
    colours: { blue: "#2f7ed8", orange: "#e8710a", green: "#1e9e6a", red: "#d63c5e", grey: "#8a8f98" },

    // Up to 440 wide, or its text is too small on a phone.
    picture: (width, height) =>
      add(element, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", class: "picture" }),

    // A box with a word in it. The fill is faint, so that the word is legible in both themes.
    box(parent, [x, y, width, height], colour, text = "", attributes = {}) {
      const group = add(parent, "g", attributes);
      const paint = colour ? { fill: colour, "fill-opacity": 0.35, stroke: colour } : { opacity: 0.07 };
      add(group, "rect", { x: x + 1, y: y + 1, width: Math.max(width - 2, 0), height: height - 2, ...paint });
      add(group, "text", { x: x + width / 2, y: y + height / 2 + 5 }, text);
      return group;
    },

    // `choices` lists values, or pairs of a value and its text.
    menu(name, title, choices, chosen) {
      const select = add(row(title), "select", { name });
      for (const [value, text = value] of choices.map((choice) => [choice].flat())) {
        add(select, "option", { value }, text).selected = value === chosen;
      }
      return select;
    },

    slider(name, title, range, format = String) {
      const label = row(title);
      const input = add(label, "input", { type: "range", name, ...range });
      const shown = add(label, "span", { "aria-hidden": true });
      const show = () => (shown.textContent = input.ariaValueText = format(input.valueAsNumber));
      input.addEventListener("input", show);
      show();
      return input;
    },

    buttons(actions) {
      const line = add(controls(), "div", { class: "buttons" });
      for (const [name, title, action] of actions) {
        add(line, "button", { type: "button", name }, title).addEventListener("click", () => {
          action();
          element.dispatchEvent(new Event("input"));
        });
      }
    },

    // Call `draw` now and at each change. It returns lines of text, which also describe the picture.
    // They come last, since their height changes, and a slider must not move in mid-drag.
    run(picture, draw) {
      const output = add(element, "output");
      const update = () => {
        picture.replaceChildren();
        const lines = draw().filter(Boolean);
        output.replaceChildren();
        for (const line of lines) add(output, "span", {}, line);
        picture.setAttribute("aria-label", lines[0]);
      };
      element.addEventListener("input", update);
      update();
    },
  };
}
