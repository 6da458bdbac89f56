# The site's sidebar. A section has an opening text and groups of pages, given as patterns of the
# repository's own files. A page stands where it is first matched.
Tutorials:
  about: >
    Each tutorial is a notebook that runs by itself on generated data, and has a place for your own.
    To run one, [install fewmed](README.md#install) and open it from `nbs/tutorials` in JupyterLab.
    Start with the first if you have a labelled scan, and with the sixth if you have none.
  pages:
    "": [nbs/tutorials/*.ipynb]
How-to guides:
  about: These say how to do one job, and list every option, output and limit.
  pages:
    Scans and pictures:
      [docs/segmenting.md, docs/labelling.md, docs/how-to-mri-exams.md, docs/files.md]
    Echo: [docs/how-to-echo-loops.md, docs/echo.md]
    Research: [docs/training.md, docs/how-to-new-method.md, docs/reproducing.md]
The two papers:
  about: >
    fewmed builds every method of two papers. [The overview](docs/papers.md) explains both in ten
    minutes. The chapters are the library itself: each explains one part, defines it, draws it and
    tests it.
  pages:
    "": [docs/papers.md, docs/errata.md]
    Kim et al.:
      - nbs/fewshot/superpixels.ipynb
      - nbs/fewshot/episodes.ipynb
      - nbs/kim2023/backbones.ipynb
      - nbs/kim2023/prototypes.ipynb
      - nbs/losses/regions.ipynb
      - nbs/losses/distances.ipynb
      - nbs/losses/hausdorff.ipynb
      - nbs/meta/*.ipynb
      - nbs/kim2023/alpnet.ipynb
      - nbs/kim2023/trainer.ipynb
      - nbs/kim2023/*.ipynb
      - nbs/fewshot/protocols.ipynb
    Judge et al.:
      - nbs/judge2022/measures.ipynb
      - nbs/judge2022/criteria.ipynb
      - nbs/judge2022/enet.ipynb
      - nbs/judge2022/critic.ipynb
      - nbs/judge2022/discriminators.ipynb
      - nbs/judge2022/fitting.ipynb
      - nbs/judge2022/*.ipynb
Our methods:
  about: >
    These are the methods that fewmed uses by default, because they measure best. The first chapter
    of each group gives the whole, and the others take its parts in the order in which they run.
  pages:
    The scan segmenter:
      - nbs/oneshot/segmenter.ipynb
      - nbs/oneshot/view.ipynb
      - nbs/oneshot/proposing.ipynb
      - nbs/oneshot/encoders.ipynb
      - nbs/oneshot/examples.ipynb
      - nbs/oneshot/ridge.ipynb
      - nbs/oneshot/matching.ipynb
      - nbs/oneshot/snapping.ipynb
      - nbs/oneshot/edges.ipynb
      - nbs/oneshot/warping.ipynb
      - nbs/oneshot/atlas.ipynb
      - nbs/oneshot/guiding.ipynb
      - nbs/oneshot/plan.ipynb
      - nbs/oneshot/student.ipynb
      - nbs/oneshot/patches.ipynb
      - nbs/oneshot/teaching.ipynb
      - nbs/oneshot/choosing.ipynb
      - nbs/oneshot/confidence.ipynb
    Labelling by clicks: [nbs/oneshot/prompting.ipynb, nbs/oneshot/spreading.ipynb]
    The segmenter's smaller parts: [nbs/oneshot/*.ipynb]
    Echo:
      - docs/model-card.md
      - nbs/echo/sector.ipynb
      - nbs/echo/network.ipynb
      - nbs/echo/model.ipynb
      - nbs/echo/repair.ipynb
      - nbs/echo/beats.ipynb
      - nbs/echo/ejection.ipynb
      - nbs/echo/intervals.ipynb
      - nbs/echo/report.ipynb
      - nbs/echo/*.ipynb
Results:
  about: >
    Each page gives its answer first, then the figure and the table, how it was measured, and the
    command that makes it again.
  pages:
    "": [figures/claims.md, docs/performance.md]
    The scan segmenter: [figures/oneshot_cohorts.md, figures/oneshot_*.md]
    Echo: [figures/echo_packaged.md, figures/echo_*.md, figures/paper/*.md]
    Kim et al.: [figures/kim_table*.md, figures/kim_*.md]
    Judge et al.: [figures/judge_*.md]
Reference:
  pages:
    "": [reference/python.md, reference/commands.md, docs/glossary.md, CHANGELOG.md]
Developing:
  about: >
    Start with [how the project is laid out and checked](docs/developing.md). The notebooks below
    are its plumbing.
  pages:
    "": [docs/developing.md]
    Scans and their files: [nbs/scans/*.ipynb, nbs/datasets/*.ipynb]
    Output folders and pictures: [nbs/folders/*.ipynb, nbs/drawing/*.ipynb]
    Shared by the methods: [nbs/metrics.ipynb, nbs/training/*.ipynb, nbs/fewshot/*.ipynb]
    Commands: [nbs/jobs/**/*.ipynb, nbs/cli/*.ipynb]
    The viewer: [nbs/widgets/*.ipynb]
    Making the results: [nbs/reproduce/**/*.ipynb]
