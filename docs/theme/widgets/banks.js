// Which banks does a warp hit when it reads down a column of a tile? Options: {length}.
labWidgets.banks = (element, options, lang) => {
  const words = lang.startsWith("zh")
    ? {
        length: "行长",
        axis: "每个小方块是一个 lane，叠在它所访问的 bank 上",
        result: (banks, passes) => `读一列会落在 ${banks} 个 bank 上，需要 ${passes} 拍。`,
      }
    : {
        length: "Row length",
        axis: "Each brick is a lane, stacked on its bank",
        result: (banks, passes) =>
          `A column lies in ${banks} ${banks > 1 ? "banks" : "bank"}, ` +
          `and takes ${passes} ${passes > 1 ? "passes" : "pass"}.`,
      };
  const { add } = labKit(element, lang);

  const label = add(element, "label", { style: "display:flex;gap:.8em;align-items:center" });
  add(label, "span", {}, words.length);
  const slider = add(label, "input", { type: "range", min: 32, max: 64, style: "flex:1;min-width:0" });
  slider.value = options.length ?? 32;
  const declaration = add(label, "code");
  const picture = add(element, "svg", {
    viewBox: "0 0 640 250",
    role: "img",
    fill: "currentColor",
    "font-size": 17,
    "text-anchor": "middle",
    style: "display:block;width:100%;max-width:640px;margin:.6em auto",
  });
  for (let bank = 0; bank < 32; bank++) {
    add(picture, "rect", { x: 20 * bank + 1, y: 2, width: 18, height: 192, opacity: 0.07 });
    if (bank % 4 === 0) add(picture, "text", { x: 20 * bank + 10, y: 214 }, bank);
  }
  add(picture, "text", { x: 320, y: 242 }, words.axis);
  const threads = add(picture, "g");
  const result = add(element, "output", { style: "display:block;text-align:center" });

  const draw = () => {
    const length = Number(slider.value);
    const depths = new Array(32).fill(0);
    threads.replaceChildren();
    for (let lane = 0; lane < 32; lane++) {
      const bank = (lane * length) % 32;
      const y = 195 - 6 * ++depths[bank];
      add(threads, "rect", { x: 20 * bank + 1, y, width: 18, height: 5 });
    }
    const passes = Math.max(...depths);
    threads.setAttribute("fill", passes > 1 ? "#d63c5e" : "#1e9e6a");
    declaration.textContent = `tile[32][${length}]`;
    result.textContent = words.result(depths.filter(Boolean).length, passes);
    picture.setAttribute("aria-label", result.textContent);
  };
  slider.addEventListener("input", draw);
  draw();
};
