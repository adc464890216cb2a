site_name: demitasse
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages also open from files
hooks: [tools/mkdocs_hooks.py]
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the reader's own, so that nothing is fetched
  icon: { logo: material/coffee }
  palette: { primary: brown, accent: deep orange }
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, navigation.tabs.sticky]

plugins:
  - search:
      jieba_dict_user: tools/chinese_terms.txt  # terms that it would cut in pieces
      # jieba puts a zero-width space between Chinese words. Names are also found by their parts.
      separator: '[\s\u200b\u3000-\u303f\uff00-\uffef\-,:!=\[\]()"`/]+|\.(?!\d)'

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }  # as GitHub's, Chinese included

nav:
  - Start:
      - Overview: index.md
      - start.md
      - installing.md
  - Concepts:
      - how-it-works.md
      - blobs-and-nets.md
      - programs-and-scopes.md
      - readers.md
  - Guides:
      - vgg.md
      - loading-weights.md
      - dygraph.md
      - sequences.md
      - new-layer.md
      - gpu.md
      - several-machines.md
      - profiling.md
      - captioning.md
  - Topics:
      - Commands:
          - command-line.md
          - predicting.md
          - published-models.md
          - onnx.md
      - The native API:
          - tensors.md
          - training.md
          - data.md
          - pretrained.md
      - Caffe:
          - caffe.md
          - caffe-commands.md
          - caffe-forks.md
      - PaddlePaddle:
          - old-programs.md
          - paddle-v2.md
          - fluid.md
          - fluid-files.md
          - fluid-inference.md
          - readers-and-data-sets.md
      - messages.md
      - performance.md
  - Coming from:
      - Caffe: from-caffe.md
      - PaddlePaddle v2: from-v2.md
      - Fluid: from-fluid.md
      - Keras: from-keras.md
      - PyTorch: from-pytorch.md
      - TensorFlow: from-tensorflow.md
      - OpenCV: from-opencv.md
      - differences.md
  - Reference: []  # the hooks fill it
  - Developing:
      - architecture.md
      - adding-an-op.md
      - adding-a-kernel.md
      - writing-the-manual.md
  - 中文:
      - 概览: zh/index.md
      - zh/start.md
      - 概念:
          - zh/how-it-works.md
          - zh/blobs-and-nets.md
          - zh/programs-and-scopes.md
          - zh/readers.md
      - 指南:
          - zh/vgg.md
          - zh/loading-weights.md
          - zh/dygraph.md
      - zh/from-tensorflow.md
