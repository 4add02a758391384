// The offsets that one Triton program computes for its tile of a 7 x 10 matrix, and their mask.
labWidgets.pointer_grid = (element, options, lang) => {
  const { add, box, say, colours, picture, menu, slider, run } = labKit(element, lang);
  const [M, N, TILE, CELL] = [7, 10, 4, 33];
  const plot = picture(440, 300);
  const down = slider("tile_row", say("Tile row", "分块的行号"), { min: 0, max: 1, value: 0 });
  const across = slider("tile_col", say("Tile column", "分块的列号"), { min: 0, max: 2, value: 1 });
  const layout = menu("strides", say("Strides", "步长"), [
    ["10 1", say("10, 1: row by row", "10, 1：按行存放")],
    ["1 7", say("1, 7: a transposed view", "1, 7：转置后的视图")],
  ]);

  run(plot, () => {
    const [rowStride, colStride] = layout.value.split(" ").map(Number);
    const [top, left] = [TILE * down.valueAsNumber, TILE * across.valueAsNumber];
    const masked = [];
    for (let col = 0; col < 12; col++) add(plot, "text", { x: 46 + CELL * col, y: 20, opacity: 0.7 }, col);
    for (let row = 0; row < 8; row++) {
      add(plot, "text", { x: 16, y: 50 + CELL * row, opacity: 0.7 }, row);
      for (let col = 0; col < 12; col++) {
        const mine = row >= top && row < top + TILE && col >= left && col < left + TILE;
        const inside = row < M && col < N;
        if (!mine && !inside) continue;
        const offset = row * rowStride + col * colStride;
        const [kind, colour] = !mine ? ["other"] : inside ? ["loaded", colours.blue] : ["masked", colours.red];
        const cell = box(plot, [30 + CELL * col, 28 + CELL * row, CELL, CELL], colour, offset, { class: kind });
        if (kind !== "masked") continue;
        cell.setAttribute("stroke-dasharray", "3 2");
        masked.push(offset);
      }
    }
    const beyond = masked.filter((offset) => offset >= M * N).length;
    return [
      `offsets = rows[:, None] * ${rowStride} + cols[None, :] * ${colStride}`,
      `rows = ${top} + tl.arange(0, 4), cols = ${left} + tl.arange(0, 4)`,
      masked.length
        ? say(
            `The mask turns off ${masked.length} of 16. Without it, ${masked.length - beyond} would reach other elements of the matrix, and ${beyond} would go past its end.`,
            `掩码关掉了 16 个位置中的 ${masked.length} 个。没有掩码的话，其中 ${masked.length - beyond} 个会落到矩阵的其他元素上，${beyond} 个会越过矩阵末尾。`,
          )
        : say("All 16 are inside the matrix.", "16 个位置都在矩阵之内。"),
    ];
  });
};
