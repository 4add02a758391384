// Place an operator under a GPU's roofline. Options: {gpu, bandwidth (GB/s), tflops: {fp32, fp16}}.
labWidgets.roofline = (element, options, lang) => {
  const { add, set, say } = labKit(element, lang);
  const WIDTH = 8192; // of a row, and of the square weight matrix
  const LAUNCH_SECONDS = 5e-6; // a rule of thumb: under this, the launch matters more than the floor

  // count(size) returns FLOPs and elements moved. A size is a power of two: [least, first, most].
  const elements = { size: say("Elements", "元素数"), powers: [10, 26, 30] };
  const rows = { size: say("Rows", "行数"), powers: [0, 6, 15] };
  const operators = [
    {
      name: say(`Matmul: rows × ${WIDTH} × ${WIDTH}`, `矩阵乘法：行数 × ${WIDTH} × ${WIDTH}`),
      ...rows,
      tensorCores: true,
      count: (m) => [2 * m * WIDTH ** 2, WIDTH ** 2 + 2 * m * WIDTH],
    },
    {
      name: say("Square matmul", "方阵乘法"),
      size: say("Side", "边长"),
      powers: [5, 12, 14],
      tensorCores: true,
      count: (n) => [2 * n ** 3, 3 * n ** 2],
    },
    { name: "x + y", ...elements, count: (n) => [n, 3 * n] },
    {
      name: say("a * b + c, two kernels", "a * b + c，两个 kernel"),
      ...elements,
      count: (n) => [2 * n, 6 * n],
    },
    { name: say("a * b + c, fused", "a * b + c，融合"), ...elements, count: (n) => [2 * n, 4 * n] },
    { name: "Softmax", ...elements, count: (n) => [5 * n, 2 * n] },
  ];

  const round = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
  const scaled = (value, units) => {
    const step = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log10(value) / 3)));
    return `${round(value / 1000 ** step)} ${units[step]}`;
  };
  const duration = (seconds) => scaled(seconds * 1e9, ["ns", "µs", "ms", "s"]);

  // The plot. Both axes are logarithmic, and fixed, so that a change is seen as a movement.
  const [LEFT, RIGHT, TOP, BOTTOM, LEAST, MOST] = [56, 430, 24, 224, 0.04, 10000];
  const along = (value, low, high) => Math.log(value / low) / Math.log(high / low);
  const x = (intensity) => LEFT + (RIGHT - LEFT) * along(intensity, LEAST, MOST);
  const y = (tflops) => BOTTOM - (BOTTOM - TOP) * along(tflops, 0.01, 10000);
  const plot = add(element, "svg", {
    viewBox: "0 0 440 268",
    role: "img",
    fill: "currentColor",
    "font-size": 14,
    "text-anchor": "middle",
    style: "display:block;width:100%;max-width:28rem;margin:auto",
  });
  const grid = { stroke: "currentColor", opacity: 0.15 };
  for (const tick of [0.1, 1, 10, 100, 1000]) {
    add(plot, "path", { d: `M${x(tick)} ${TOP}V${BOTTOM}M${LEFT} ${y(tick)}H${RIGHT}`, ...grid });
    add(plot, "text", { x: x(tick), y: BOTTOM + 16 }, tick);
    add(plot, "text", { x: LEFT - 6, y: y(tick) + 5, "text-anchor": "end" }, tick);
  }
  add(plot, "text", { x: 0, y: 14, "text-anchor": "start" }, "TFLOP/s");
  const axis = say("arithmetic intensity (FLOPs a byte)", "算术强度（FLOP/字节）");
  add(plot, "text", { x: (LEFT + RIGHT) / 2, y: BOTTOM + 38 }, axis);
  const line = { fill: "none", "stroke-width": 3, "stroke-linecap": "round" };
  const measured = add(plot, "path", { fill: "none", stroke: "#8a8f98", "stroke-dasharray": "4 4" });
  const slope = add(plot, "path", { ...line, stroke: "#2f7ed8" });
  const flat = add(plot, "path", { ...line, stroke: "#e8710a" });
  const ridgeLabel = add(plot, "text");
  const drop = add(plot, "path", { stroke: "currentColor", "stroke-dasharray": "2 3" });
  const dot = add(plot, "circle", { r: 7, stroke: "currentColor", "stroke-width": 1.5 });

  // The controls come before the text, whose height changes: a slider must not move in mid-drag.
  const form = add(element, "form", { style: "max-width:28rem;margin:.4em auto;font-size:.9em" });
  const field = "font:inherit;color:inherit;background:var(--md-code-bg-color);min-width:0;" +
    "border:1px solid var(--rule);border-radius:4px;padding:.3em .5em";
  const row = (name) => {
    const style = "display:grid;grid-template-columns:5.5em 1fr 7.5em;gap:.5em;align-items:center";
    const label = add(form, "label", { style: `${style};min-height:2.6em` });
    return [label, add(label, "span", {}, name)];
  };
  const menu = (name, title, choices) => {
    const select = add(row(title)[0], "select", { name, style: `${field};grid-column:2/4` });
    for (const choice of choices) add(select, "option", {}, choice);
    return select;
  };
  const slider = (name, title, range) => {
    const [label, caption] = row(title);
    const style = "min-width:0;width:100%;height:2em";
    const input = add(label, "input", { type: "range", name, ...range, style });
    const shown = add(label, "span", { "aria-hidden": true, style: "text-align:right" });
    const show = (text) => (shown.textContent = input.ariaValueText = text);
    return { input, caption, show, power: () => 2 ** Number(input.value) };
  };
  const operator = menu("operator", say("Operator", "算子"), operators.map(({ name }) => name));
  const precision = menu("precision", say("Precision", "精度"), ["fp16", "fp32"]);
  const size = slider("size", "", { step: 1 });
  const factor = { min: -3, max: 2, step: 0.25, value: 0 };
  const bandwidth = slider("bandwidth", say("Bandwidth", "带宽"), factor);
  const peak = slider("peak", say("Peak", "峰值算力"), factor);
  const back = say(`Back to the ${options.gpu}`, `恢复为 ${options.gpu} 的实测值`);
  const reset = add(form, "button", { type: "button", style: `${field};cursor:pointer` }, back);
  const result = add(form, "output", { style: "display:block;margin-top:.8em" });
  const [verdict, moving, computing, remark] = ["b", "span", "span", "span"].map((tag) =>
    add(result, tag, { style: "display:block" }),
  );

  const roof = (gbs, tflops) => {
    const ridge = (tflops * 1e3) / gbs;
    const start = Math.max(LEAST, 10 / gbs); // where the slope enters the plot
    const corner = `${x(ridge)} ${y(tflops)}`;
    return [ridge, `M${x(start)} ${y((start * gbs) / 1e3)}L${corner}`, `M${corner}H${RIGHT}`];
  };

  const draw = () => {
    const chosen = operators[operator.selectedIndex];
    const [flops, count] = chosen.count(size.power());
    const bytes = count * (precision.value === "fp16" ? 2 : 4);
    const onTensorCores = chosen.tensorCores && precision.value === "fp16";
    const measuredPeak = options.tflops[onTensorCores ? "fp16" : "fp32"];
    const [gbs, tflops] = [options.bandwidth * bandwidth.power(), measuredPeak * peak.power()];
    const [toMove, toCompute] = [bytes / gbs / 1e9, flops / tflops / 1e12];
    const floor = Math.max(toMove, toCompute);
    const [ridge, rising, level] = roof(gbs, tflops);
    const [cx, cy] = [x(flops / bytes), y(flops / floor / 1e12)];

    set(measured, { d: roof(options.bandwidth, measuredPeak).slice(1).join("") });
    set(slope, { d: rising });
    set(flat, { d: level });
    set(ridgeLabel, { x: Math.min(x(ridge), RIGHT - 40), y: y(tflops) - 12 });
    ridgeLabel.textContent = `${say("ridge", "拐点")} ${round(ridge)}`;
    set(drop, { d: `M${cx} ${cy}V${BOTTOM}` });
    set(dot, { cx, cy, fill: toMove > toCompute ? "#2f7ed8" : "#e8710a" });
    size.show(size.power().toLocaleString("en"));
    bandwidth.show(`${Math.round(gbs).toLocaleString("en")} GB/s`);
    peak.show(`${round(tflops)} TFLOP/s`);

    const bound = toMove > toCompute ? say("Memory-bound", "访存受限") : say("Compute-bound", "计算受限");
    const [intensity, least] = [round(flops / bytes), duration(floor)];
    verdict.textContent = say(
      `${bound}, at ${intensity} FLOPs a byte. The floor is ${least}.`,
      `${bound}，算术强度为 ${intensity} FLOP/字节，耗时下限 ${least}。`,
    );
    const moved = scaled(bytes, ["B", "kB", "MB", "GB"]);
    const done = scaled(flops, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
    moving.textContent = say(`Moving ${moved}: `, `搬运 ${moved}：`) + duration(toMove);
    computing.textContent =
      say(`Computing ${done}`, `计算 ${done}`) +
      (onTensorCores ? say(" on tensor cores: ", "（用 Tensor Core）：") : say(": ", "：")) +
      duration(toCompute);
    const tooSmall = say("So small that the launch will dominate.", "规模太小，耗时将主要花在启动上。");
    remark.textContent = floor < LAUNCH_SECONDS ? tooSmall : "";
    plot.setAttribute("aria-label", verdict.textContent);
  };

  let powers; // operators with the same range share a size, so that they can be compared
  const update = () => {
    const chosen = operators[operator.selectedIndex];
    if (chosen.powers !== powers) {
      powers = chosen.powers;
      set(size.input, { min: powers[0], max: powers[2] }).value = powers[1];
      size.caption.textContent = chosen.size;
    }
    draw();
  };
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  reset.addEventListener("click", () => {
    bandwidth.input.value = peak.input.value = 0;
    draw();
  });
  update();
};
