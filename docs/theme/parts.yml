# The parts of the course, for its map and its navigation. A part runs from its first chapter up to
# the next part's, and is left out while it has no chapter.
- first: 1
  title: {en: Foundations, zh: 基础}
  about:
    en: How a GPU runs a kernel, and how to tell whether one is right and fast.
    zh: GPU 怎样运行 kernel，又怎样判断一个 kernel 对不对、快不快。
- first: 6
  title: {en: Kernels, zh: 写 kernel}
  about:
    en: From an elementwise sum to attention, one idea at a time.
    zh: 从逐元素加法到注意力，每一步只加一个想法。
- first: 11
  title: {en: Case studies, zh: 案例}
  about:
    en: Published kernel agents, each rebuilt in small and set against its evidence.
    zh: 把已公开的 kernel 智能体逐个缩小重现，再核对它们的证据。
- first: 17
  title: {en: Your own agent, zh: 你自己的智能体}
  about:
    en: Give an agent know-how, and a harness that you can trust.
    zh: 把经验教给智能体，再为它搭一个信得过的 harness。
- first: 20
  title: {en: Production kernels, zh: 生产级 kernel}
  about:
    en: The kernels that training and serving really run.
    zh: 训练和推理服务里真正在跑的 kernel。
