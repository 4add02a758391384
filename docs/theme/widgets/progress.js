// On the course map: which chapters have been read, and where to go on. See assets/memory.js.
labWidgets.progress = (element, options, lang) => {
  const { add, say } = labKit(element, lang);
  const links = [...document.querySelectorAll("a[data-chapter]")];
  const name = (link) => link.dataset.chapter;

  const summary = add(element, "output");
  const forget = add(element, "button", { type: "button" }, say("Forget my progress", "清除进度"));
  // The landing page's first button, which is in view at once, is the one that continues.
  const button = document.querySelector(".md-button--primary") ?? add(element, "a");
  const start = [button.textContent, button.href];

  const boxes = links.map((link) => {
    const label = say(`Read: ${link.textContent}`, `已读：${link.textContent}`);
    const box = add(link.parentElement, "input", { type: "checkbox", "aria-label": label });
    link.before(box);
    box.addEventListener("change", () => {
      labMemory.note(name(link), { read: box.checked });
      show();
    });
    return box;
  });

  function show() {
    const { last, chapters } = labMemory.read();
    const read = (link) => chapters[name(link)]?.read === true;
    const count = links.filter(read).length;
    const at = links.findIndex((link) => name(link) === last);
    const begun = at >= 0 || count > 0;
    // The chapter last opened, or else the next unread one, coming round to any that were skipped.
    const next = begun && [...links.slice(Math.max(at, 0)), ...links].find((link) => !read(link));

    links.forEach((link, index) => {
      boxes[index].checked = read(link);
      link.ariaCurrent = link === next ? "step" : null;
    });
    const section = next && Number(chapters[name(next)]?.section);
    [button.textContent, button.href] = next
      ? [say("Continue: ", "继续阅读：") + next.textContent, next.href + (section ? `#:${section}` : "")]
      : start;
    forget.hidden = !begun;
    summary.textContent = say(
      `${count} of ${links.length} chapters read. Only this browser knows.`,
      `已读 ${count} / ${links.length} 章。进度只保存在这个浏览器里。`,
    );
  }

  forget.addEventListener("click", () => {
    if (!confirm(say("Forget which chapters you have read?", "要清除阅读进度吗？"))) return;
    labMemory.update((state) => Object.assign(state, { last: null, chapters: {} }));
    show();
  });
  for (const type of ["pageshow", "storage"]) addEventListener(type, show); // Back, and other tabs
  show();
};
