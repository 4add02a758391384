// A fixed tolerance and a scaled one, against a modelled error. Options: {atol, rtol, t}.
labWidgets.tolerance = (element, { atol, rtol, t }, lang) => {
  const { add, say, colours, picture, menu, slider, run } = labKit(element, lang);
  // Sizes and errors are in units of s, the output's mean magnitude. The first two errors are the
  // chapter's estimates for a dot product of 4,096 terms.
  const kernels = {
    honest: [say("Honest fp32", "正常的 fp32"), () => 64 * 2 ** -24],
    tf32: [say("Inputs cut to TF32", "输入被截成 TF32"), () => 2 ** -11],
    zeros: [say("Returns zeros", "直接返回零"), (size) => size],
  };
  const sizes = Array.from({ length: 34 }, (_, i) => 2 * 10 ** ((i - 33) / 10)); // s/1000 to 2s

  const plot = picture(440, 270);
  const choices = Object.entries(kernels).map(([key, [title]]) => [key, title]);
  const kernel = menu("kernel", say("The kernel", "kernel"), choices, "zeros");
  const scale = slider("scale", say("The scale, s", "输出的量级 s"), { min: -6, max: 4, value: -5 }, (p) => `1e${p}`);

  const x = (size) => 50 + (380 * Math.log10(size / sizes[0])) / 3.3;
  const y = (error) => 220 - (190 * (Math.log10(error) + 8)) / 12;
  const curve = (of, attributes) => {
    const d = `M${sizes.map((size) => `${x(size)} ${y(of(size))}`).join("L")}`;
    add(plot, "path", { d, fill: "none", "stroke-width": 3, ...attributes });
  };

  run(plot, () => {
    const s = 10 ** scale.valueAsNumber;
    const error = kernels[kernel.value][1];
    const tests = [
      ["allclose", colours.orange, (size) => atol / s + rtol * size],
      [say("The judge", "评测器"), colours.blue, (size) => t * (size + 1)],
    ];
    for (let power = -8; power <= 4; power += 4) {
      add(plot, "path", { d: `M50 ${y(10 ** power)}H430`, stroke: "currentColor", opacity: 0.15 });
      add(plot, "text", { x: 44, y: y(10 ** power) + 5, "text-anchor": "end" }, power ? `1e${power}` : 1);
    }
    for (const size of [0.001, 0.01, 0.1, 1]) add(plot, "text", { x: x(size), y: 240 }, size);
    add(plot, "text", { x: 240, y: 262 }, say("an element's size, over s", "元素的大小 / s"));
    add(plot, "text", { x: 0, y: 14, "text-anchor": "start" }, say("error, over s", "误差 / s"));
    const lines = [...tests, [say("The kernel", "kernel"), "currentColor", error]];
    lines.forEach(([title, stroke, of], i) => {
      const style = { stroke, "stroke-dasharray": of === error ? "3 4" : "none" };
      curve(of, style);
      add(plot, "path", { d: `M${120 + 105 * i} 9h18`, "stroke-width": 3, ...style });
      add(plot, "text", { x: 142 + 105 * i, y: 14, "text-anchor": "start" }, title);
    });

    return tests.map(([title, , allowed]) => {
      const worst = Math.max(...sizes.map((size) => error(size) / allowed(size)));
      const times = worst.toLocaleString("en", { maximumSignificantDigits: 2 });
      const verdict = worst <= 1 ? say("passes it", "放行") : say("refuses it", "拒绝");
      const right = worst <= 1 === (kernel.value === "honest");
      const blame = right ? "" : worst <= 1 ? say(" A false pass.", "这是漏判。") : say(" A false refusal.", "这是误拒。");
      return say(`${title} ${verdict}: the worst error is ${times} times its bound.`, `${title}：${verdict}，最大误差是允许值的 ${times} 倍。`) + blame;
    });
  });
};
