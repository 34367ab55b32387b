# Compose's set-up steps, the FCM stand-in, the demo and its page.
ARG BASE_IMAGE=python:3.13-slim-trixie

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY deploy/images/install.sh ./
COPY requirements/build.txt requirements/demo.txt requirements/
RUN sh install.sh dependencies requirements/demo.txt

FROM ${BASE_IMAGE}
COPY --from=build /opt/aftercommit /opt/aftercommit
# A new volume takes its owner from this folder.
RUN install -d -o 10001 -g 10001 /state
COPY --chown=10001 deploy /src/deploy
COPY --chown=10001 examples /src/examples
ENV PATH=/opt/aftercommit/bin:$PATH \
    PYTHONPATH=/src:/src/deploy/local \
    PYTHONUNBUFFERED=1 \
    AWS_EC2_METADATA_DISABLED=true
USER 10001:10001
