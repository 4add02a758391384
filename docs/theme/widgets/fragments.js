// Which lane of a warp holds which element, for mma.sync's 16 x 8 x 16 product of bf16.
labWidgets.fragments = (element, options, lang) => {
  const { add, box, say, colours, picture, menu, slider, run } = labKit(element, lang);
  // A lane's elements, in the order of its registers. Four lanes in a row make a group.
  const matrices = {
    a: { title: "A, 16 × 16", cols: 16, pairs: [[0, 0], [8, 0], [0, 8], [8, 8]] },
    b: { title: "B, 16 × 8", cols: 8, pairs: [[0, 0], [0, 8]], transposed: true },
    c: { title: say("C, 16 × 8: the sums", "C, 16 × 8：累加器"), cols: 8, pairs: [[0, 0], [8, 0]] },
  };
  const held = ({ pairs, transposed }, lane) =>
    pairs.flatMap(([down, across]) =>
      [0, 1].map((i) => {
        const at = [Math.floor(lane / 4) + down, 2 * (lane % 4) + across + i];
        return transposed ? at.reverse() : at;
      }),
    );

  const plot = picture(440, 345);
  const matrix = menu("matrix", say("Matrix", "矩阵"), Object.entries(matrices).map(([key, { title }]) => [key, title]));
  const chosen = slider("lane", "Lane", { min: 0, max: 31, value: 5 });
  plot.addEventListener("click", ({ target }) => {
    chosen.value = target.closest("[data-lane]")?.dataset.lane ?? chosen.value;
    chosen.dispatchEvent(new Event("input", { bubbles: true }));
  });

  run(plot, () => {
    const shape = matrices[matrix.value];
    const left = 232 - 12.5 * shape.cols;
    for (let i = 0; i < 16; i++) {
      add(plot, "text", { x: left - 14, y: 37 + 20 * i, opacity: 0.7 }, i);
      if (i < shape.cols) add(plot, "text", { x: left + 12 + 25 * i, y: 14, opacity: 0.7 }, i);
    }
    for (let lane = 0; lane < 32; lane++) {
      const colour = lane === chosen.valueAsNumber && colours.orange;
      for (const [row, col] of held(shape, lane)) {
        box(plot, [left + 25 * col, 22 + 20 * row, 25, 20], colour, lane, { "data-lane": lane });
      }
    }
    const own = held(shape, chosen.valueAsNumber).map(([row, col]) => `(${row},\u00a0${col})`).join(" ");
    return [
      say(`Lane ${chosen.value} holds (row, column): `, `lane ${chosen.value} 持有的（行, 列）：`) + own,
      matrix.value === "c"
        ? say("Each is an fp32, in a register of its own.", "每个元素是一个 fp32，独占一个寄存器。")
        : say("Each two are bf16 that share a register.", "每两个 bf16 元素共用一个寄存器。"),
    ];
  });
};
