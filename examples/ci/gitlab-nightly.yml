# Copy to .gitlab-ci.yml, and add a pipeline schedule. It expects kerncheck in requirements.txt, and suites in suites/.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"

default:
  image: python:3.12
  before_script:
    - pip install -r requirements.txt

stages: [run, report]

run:
  stage: run
  parallel: 2
  script:
    - >-
      kerncheck run suites --mode=nightly --require-backend=opencl --baseline=known-failures.txt
      --seed=$CI_PIPELINE_ID --shard=$CI_NODE_INDEX/$CI_NODE_TOTAL --results=results/$CI_NODE_INDEX.jsonl
  allow_failure: true  # the report decides, and it notices a shard that has left nothing
  artifacts:
    when: always
    paths: [results/]

report:
  stage: report
  when: always
  script:
    - kerncheck report results/*.jsonl --baseline=known-failures.txt --junit-file=junit.xml --html-file=report.html
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: junit.xml
