// Where the 16-byte chunks of eight rows lie among the banks, and how many passes a read takes.
labWidgets.swizzle = (element, options, lang) => {
  const { add, box, say, colours, picture, menu, slider, run } = labKit(element, lang);
  // A chunk's place in shared memory, counted in chunks. Eight of them span the 32 banks once.
  const layouts = {
    plain: [say("Plain", "不做处理"), (row, chunk) => 8 * row + chunk],
    padded: [say("Padded by one chunk", "每行填充 16 字节"), (row, chunk) => 9 * row + chunk],
    swizzled: [say("Swizzled", "swizzle"), (row, chunk) => 8 * row + (chunk ^ row)],
  };
  const plot = picture(440, 300);
  const layout = menu("layout", say("Layout", "布局"), Object.entries(layouts).map(([key, [title]]) => [key, title]));
  const read = menu("read", say("Read", "读取"), [
    ["column", say("One chunk of every row", "每行的同一段")],
    ["row", say("One whole row", "一整行")],
  ]);
  const which = slider("which", say("Which", "第几个"), { min: 0, max: 7, value: 2 });

  run(plot, () => {
    const place = layouts[layout.value][1];
    const asked = (row, chunk) => (read.value === "row" ? row : chunk) === which.valueAsNumber;
    const chunks = Array.from({ length: 64 }, (_, i) => [Math.floor(i / 8), i % 8]);
    const hits = new Array(8).fill(0);
    for (const chunk of chunks) hits[place(...chunk) % 8] += asked(...chunk);
    const passes = Math.max(...hits);

    add(plot, "text", { x: 220, y: 14 }, say("banks; each cell is row.chunk", "bank 编号；格子里是“行.段”"));
    hits.forEach((_, i) => add(plot, "text", { x: 38 + 52 * i, y: 36, opacity: 0.7 }, `${4 * i}–${4 * i + 3}`));
    for (const chunk of chunks) {
      const at = place(...chunk);
      const colour = asked(...chunk) && (passes > 1 ? colours.red : colours.green);
      const frame = [12 + 52 * (at % 8), 44 + 28 * Math.floor(at / 8), 52, 28];
      box(plot, frame, colour, chunk.join("."), { class: colour ? "asked" : "other" });
    }
    const [banks, bytes] = [4 * hits.filter(Boolean).length, 16 * 8 * (layout.value === "padded" ? 9 : 8)];
    return [
      say(
        `The read touches ${banks} banks, and takes ${passes} ${passes > 1 ? "passes" : "pass"}.`,
        `这次读取落在 ${banks} 个 bank 上，要分 ${passes} 次完成。`,
      ),
      say(`The tile takes ${bytes} bytes.`, `整个分块占 ${bytes} 字节。`),
    ];
  });
};
