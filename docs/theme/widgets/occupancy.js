// What a bf16 GEMM's tile takes of a Hopper SM, and so how many blocks fit. Counted, not measured.
labWidgets.occupancy = (element, options, lang) => {
  const { add, box, say, number, colours, picture, menu, slider, run } = labKit(element, lang);
  const SM = { registers: 65536, kib: 228, warps: 64 };
  const RESERVED_KIB = 1; // the driver's, for each block
  const MOST_REGISTERS = 255; // for a thread; they are handed out 8 at a time
  const OTHER_REGISTERS = 40; // for addresses and operands: a guess, since the compiler decides

  const plot = picture(440, 170);
  const power = (name, title, min, max, value) => {
    const input = slider(name, title, { min, max, value }, (exponent) => `${2 ** exponent}`);
    return () => 2 ** input.valueAsNumber;
  };
  const rows = power("rows", say("Tile rows", "分块行数"), 5, 8, 7);
  const cols = power("cols", say("Tile columns", "分块列数"), 5, 8, 8);
  const depth = power("depth", say("Step along k", "k 方向步长"), 5, 7, 6);
  const stages = slider("stages", say("Stages", "stage 数"), { min: 1, max: 6, value: 4 });
  const warpCount = menu("warps", say("Warps", "warp 数"), [4, 8, 16], 8);

  run(plot, () => {
    const warps = Number(warpCount.value);
    const sums = (rows() * cols()) / (32 * warps);
    const registers = 8 * Math.ceil((sums + OTHER_REGISTERS) / 8);
    const kib = (stages.valueAsNumber * (rows() + cols()) * depth() * 2) / 1024;
    const needs = [
      [say("registers", "寄存器"), 32 * warps * registers, SM.registers, ""],
      [say("shared memory", "共享内存"), kib + RESERVED_KIB, SM.kib, " KiB"],
      [say("warps", "warp"), warps, SM.warps, ""],
    ].map(([title, need, has, unit]) => ({ title, need, has, unit, fit: Math.floor(has / need) }));
    const spills = registers > MOST_REGISTERS || !needs[0].fit;
    const blocks = spills ? 0 : Math.min(...needs.map(({ fit }) => fit));

    needs.forEach(({ title, need, has, unit, fit }, i) => {
      const [y, width] = [22 + 56 * i, 440 * Math.min(need / has, 1)];
      const text = say(
        `${title}: ${number(need)} of ${number(has)}${unit} for a block`,
        `${title}：每个线程块 ${number(need)}${unit}，共 ${number(has)}${unit}`,
      );
      add(plot, "text", { x: 1, y: y - 6, "text-anchor": "start" }, text);
      box(plot, [0, y, 440, 26], null);
      const colour = !fit || (spills && !i) ? colours.red : fit === blocks ? colours.orange : colours.blue;
      for (let n = 0; n < Math.max(blocks, 1); n++) box(plot, [n * width, y, width, 26], colour);
    });

    const limit = needs.filter(({ fit }) => fit === blocks).map(({ title }) => title).join(say(" and ", "和"));
    const share = Math.round((100 * blocks * warps) / SM.warps);
    const reuse = number((rows() * cols()) / (rows() + cols()), 1);
    return [
      spills
        ? say("The accumulators do not fit in registers, and would spill.", "寄存器放不下这些累加器，会发生溢出。")
        : !blocks
          ? say("The stages do not fit in shared memory.", "共享内存放不下这么多 stage。")
          : say(
              `Blocks in an SM: ${blocks}, limited by ${limit}. The occupancy is ${share}%.`,
              `每个 SM 容纳 ${blocks} 个线程块，受限于${limit}，占用率 ${share}%。`,
            ),
      say(
        `A thread keeps ${sums} accumulators, and the stages take ${kib} KiB. Each byte fetched feeds ${reuse} FLOPs.`,
        `每个线程持有 ${sums} 个累加器，各个 stage 共 ${kib} KiB。每取 1 字节可做 ${reuse} FLOP。`,
      ),
    ];
  });
};
