// Step a fetcher and the multiplying warps round a ring of stages, in any order.
labWidgets.barrier_ring = (element, options, lang) => {
  const { add, box, say, colours, picture, menu, buttons, run } = labKit(element, lang);
  const plot = picture(440, 190);
  const size = menu("stages", say("Stages", "stage 数"), [2, 3, 4], 3);
  const waits = menu("waits", say("The fetcher", "取数的 warp"), [
    ["yes", say("waits for empty", "等待 empty")],
    ["no", say("does not wait (a bug)", "不等待（错误写法）")],
  ]);
  let fetched, multiplied, holds, news;

  const reset = () => {
    [fetched, multiplied, holds] = [0, 0, new Array(Number(size.value)).fill(null)];
    news = say("Every stage is empty.", "所有缓冲都是空的。");
  };
  const fetch = () => {
    const stage = fetched % holds.length;
    const inUse = fetched - multiplied >= holds.length;
    if (inUse && waits.value === "yes") {
      news = say(`The fetcher waits: stage ${stage} is not empty.`, `取数方在等待：缓冲 ${stage} 还没用完。`);
      return;
    }
    news = inUse
      ? say(`Step ${fetched} overwrites step ${holds[stage]}, which was never multiplied.`, `第 ${fetched} 步覆盖了第 ${holds[stage]} 步，而后者还没参与乘法。`)
      : say(`Step ${fetched} arrives in stage ${stage}, which is now full.`, `第 ${fetched} 步的数据到达缓冲 ${stage}，它现在是 full。`);
    holds[stage] = fetched++;
  };
  const multiply = () => {
    const stage = multiplied % holds.length;
    if (multiplied === fetched) {
      news = say(`The multipliers wait: stage ${stage} is not full.`, `计算方在等待：缓冲 ${stage} 的数据还没到。`);
      return;
    }
    news = holds[stage] === multiplied
      ? say(`Step ${multiplied} is multiplied, and stage ${stage} is empty again.`, `第 ${multiplied} 步乘完，缓冲 ${stage} 重新变为 empty。`)
      : say(`Wrong: stage ${stage} should hold step ${multiplied}, and holds step ${holds[stage]}.`, `出错：缓冲 ${stage} 里本该是第 ${multiplied} 步，实际是第 ${holds[stage]} 步。`);
    multiplied++;
  };
  buttons([
    ["fetch", say("Fetch a step", "取一步"), fetch],
    ["multiply", say("Multiply a step", "乘一步"), multiply],
    ["reset", say("Start again", "重来"), reset],
  ]);
  for (const select of [size, waits]) select.addEventListener("input", reset);
  reset();

  run(plot, () => {
    const width = 440 / holds.length;
    const middle = (step) => width * ((step % holds.length) + 0.5);
    // How many of the first `steps` steps fell on this stage.
    const rounds = (steps, stage) => Math.ceil(Math.max(steps - stage, 0) / holds.length);
    holds.forEach((step, stage) => {
      const [fills, drains] = [rounds(fetched, stage), rounds(multiplied, stage)];
      const colour = fills - drains > 1 ? colours.red : fills > drains && colours.green;
      const text = colour ? say(`step ${step}`, `第 ${step} 步`) : say("empty", "空");
      add(plot, "text", { x: middle(stage), y: 48, opacity: 0.7 }, say(`stage ${stage}`, `缓冲 ${stage}`));
      box(plot, [width * stage + 4, 56, width - 8, 48], colour, text, { class: "stage" });
      add(plot, "text", { x: middle(stage), y: 124, class: "phase" }, say("full: phase ", "full：相位 ") + (fills % 2));
      add(plot, "text", { x: middle(stage), y: 142, class: "phase" }, say("empty: phase ", "empty：相位 ") + (drains % 2));
    });
    box(plot, [middle(fetched) - 52, 2, 104, 26], colours.blue, say("↓ fetcher", "↓ 取数方"));
    box(plot, [middle(multiplied) - 52, 156, 104, 26], colours.orange, say("↑ multipliers", "↑ 计算方"));
    return [news, say(`Fetched: ${fetched}. Multiplied: ${multiplied}.`, `已取 ${fetched} 步，已乘 ${multiplied} 步。`)];
  });
};
