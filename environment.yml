name: tilexplore
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9.18
  - beautifulsoup4>=4.13
  - black>=24.3
  - charset-normalizer>=3.3
  - ipywidgets>=7.7
  - jax>=0.10
  - jupyterlab>=4.4
  - lark>=1.2
  - matplotlib-base>=3.9
  - ml_dtypes>=0.5
  - nbclient>=0.10
  - nbconvert>=7.16
  - numpy>=2.0
  - pillow>=10
  - pygments>=2.15
  - safetensors>=0.5
  - tqdm>=4.66
  - pip
  - pip:
      - --editable .
