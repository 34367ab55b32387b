# Build from the repository's root: docker build -f services/scheduler/Dockerfile .
# The base needs x86-64, glibc, and Python 3.11 or later with venv.
ARG BASE_IMAGE=python:3.13-slim-trixie

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY deploy/images/install.sh ./
COPY requirements/build.txt requirements/
COPY services/scheduler/requirements.txt ./
RUN sh install.sh dependencies requirements.txt
COPY libs/common libs/common
COPY services/scheduler services/scheduler
RUN sh install.sh packages ./libs/common ./services/scheduler

FROM ${BASE_IMAGE}
COPY --from=build /opt/aftercommit /opt/aftercommit
COPY deploy/images/ready.py /opt/aftercommit/
ENV PATH=/opt/aftercommit/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    AFTERCOMMIT_OPS_HOST=0.0.0.0 \
    AFTERCOMMIT_OPS_PORT=9100
USER 10001:10001
EXPOSE 9100
HEALTHCHECK --interval=5s --timeout=5s --start-period=120s \
    CMD ["python", "/opt/aftercommit/ready.py"]
ENTRYPOINT ["aftercommit-scheduler"]
CMD ["run"]
