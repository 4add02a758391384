// An idealised SM, whose programs each go QK, softmax, PV. Options: {product, softmax}, in cycles.
labWidgets.attention_timeline = (element, options, lang) => {
  const { add, box, say, number, colours, picture, menu, slider, run } = labKit(element, lang);
  const SHOWN = 12 * options.product; // cycles
  const TILES = 40; // for each program; the second half gives the steady rate

  const plot = picture(440, 160);
  const programs = menu("programs", say("Programs", "program 数"), [1, 2], 1);
  const range = { min: 256, max: 3072, step: 128, value: options.softmax };
  const softmax = slider("softmax", say("Softmax cycles", "softmax 周期数"), range, number);

  // Each piece of work waits for the one before it, and for its unit, which serves whoever came first.
  const schedule = (count, chain) => {
    const [free, ready, done] = [[0, 0], new Array(count).fill(0), new Array(count).fill(0)];
    return Array.from({ length: count * TILES * chain.length }, () => {
      const program = ready.indexOf(Math.min(...ready));
      const [name, unit, cycles] = chain[done[program]++ % chain.length];
      const start = Math.max(ready[program], free[unit]);
      ready[program] = free[unit] = start + cycles;
      return { name, unit, program, start, cycles };
    });
  };

  run(plot, () => {
    const count = Number(programs.value);
    const chain = [["QK", 0, options.product], ["softmax", 1, softmax.valueAsNumber], ["PV", 0, options.product]];
    const work = schedule(count, chain);
    const x = (cycles) => (440 * cycles) / SHOWN;
    [say("tensor cores", "Tensor Core"), say("the other units", "其他单元")].forEach((title, unit) => {
      add(plot, "text", { x: 1, y: 14 + 64 * unit, "text-anchor": "start" }, title);
      box(plot, [0, 20 + 64 * unit, 440, 36], null);
    });
    for (const { name, unit, program, start, cycles } of work.filter(({ start }) => start < SHOWN)) {
      const width = x(Math.min(cycles, SHOWN - start));
      const text = width > 7.5 * name.length + 4 ? name : "";
      box(plot, [x(start), 20 + 64 * unit, width, 36], [colours.blue, colours.orange][program], text);
    }
    add(plot, "text", { x: 220, y: 148 }, say("time → (one colour for each program)", "时间 →（每个 program 一种颜色）"));

    const starts = work.filter(({ name, program }) => name === "PV" && !program).map(({ start }) => start);
    const each = (starts[TILES - 2] - starts[TILES / 2 - 2]) / (TILES / 2) / count;
    const busy = Math.round((200 * options.product) / each);
    return [
      say(`A tile every ${number(each)} cycles.`, `每 ${number(each)} 个周期完成一个分块。`),
      say(`The tensor cores are ${busy}% busy.`, `Tensor Core 有 ${busy}% 的时间在工作。`),
    ];
  });
};
