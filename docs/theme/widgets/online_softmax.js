// Walk a row two numbers at a time, and watch the peak and the total.
labWidgets.online_softmax = (element, options, lang) => {
  const { add, box, say, colours, picture, menu, slider, run } = labKit(element, lang);
  const rows = {
    example: [say("The example above", "上面的例子"), [1, 3, 5, 2, 4, 0]],
    falling: [say("The largest comes first", "最大值在最前"), [5, 4, 3, 2, 1, 0]],
    rising: [say("Each block is larger", "一块比一块大"), [0, 1, 2, 3, 4, 5]],
  };
  const plot = picture(440, 200);
  const step = slider("step", say("Blocks read", "已读的块数"), { min: 1, max: 3, value: 1 });
  const row = menu("row", say("The row", "这一行"), Object.entries(rows).map(([key, [title]]) => [key, title]));
  const rescale = menu("rescale", say("The old total", "旧的总和"), [
    ["yes", say("is rescaled", "重新缩放")],
    ["no", say("is left as it is (a bug)", "保持不变（错误写法）")],
  ]);
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const fixed = (value) => value.toFixed(3);

  run(plot, () => {
    const values = rows[row.value][1];
    let [peak, terms, before, factor] = [-Infinity, [], 0, 1];
    for (let block = 0; block < step.valueAsNumber; block++) {
      const pair = values.slice(2 * block, 2 * block + 2);
      const raised = Math.max(peak, ...pair);
      [before, factor] = [sum(terms), rescale.value === "yes" && block ? Math.exp(peak - raised) : 1];
      terms = [...terms.map((term) => term * factor), ...pair.map((value) => Math.exp(value - raised))];
      peak = raised;
    }

    add(plot, "text", { x: 220, y: 14 }, say("what each number adds to the total", "每个数在总和里贡献了多少"));
    values.forEach((value, i) => {
      const x = 16 + 62 * i + 18 * Math.floor(i / 2);
      const colour = i >= terms.length ? null : i >= terms.length - 2 ? colours.orange : colours.blue;
      box(plot, [x, 160, 62, 34], colour, value);
      if (!colour) return;
      const height = Math.max(110 * terms[i], 1);
      add(plot, "rect", { x: x + 12, y: 154 - height, width: 38, height, fill: colour });
      add(plot, "text", { x: x + 31, y: 148 - height }, fixed(terms[i]));
    });

    const total = sum(terms);
    const truth = sum(values.slice(0, terms.length).map((value) => Math.exp(value - peak)));
    const same = fixed(total) === fixed(truth);
    return [
      `peak = ${peak}, total = ${fixed(before)} × ${fixed(factor)} + ${fixed(sum(terms.slice(-2)))} = ${fixed(total)}`,
      say(`Summed afresh from this peak, it is ${fixed(truth)}: `, `以当前最大值为基准重新求和，得到 ${fixed(truth)}：`) +
        (same ? say("the same.", "两者一致。") : say("the total is wrong.", "总和算错了。")),
    ];
  });
};
