# From the repository's root:
#   docker build -f packaging/Dockerfile -t lateen:0.1.0 .
#   docker build -f packaging/Dockerfile -t lateen-agent:0.1.0 --target agent .
# Any base will do that has Python 3.11 with its venv module.
ARG BASE=python:3.11-slim

FROM $BASE AS build
COPY . /source
WORKDIR /opt/lateen
RUN python3 -m venv whole && whole/bin/pip install --no-cache-dir /source \
    && whole/bin/python -m controlplane.netmon.building > agent.json
RUN python3 -m venv --without-pip agent \
    && whole/bin/pip --python agent install --no-cache-dir --no-deps /source \
        $(whole/bin/pip freeze | grep -iE '^(grpcio|protobuf|typing.extensions)==')

FROM $BASE AS agent
COPY --from=build /opt/lateen/agent /opt/lateen/agent
COPY --from=build /opt/lateen/agent.json /opt/lateen/
ENV PATH=/opt/lateen/agent/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["lateen-agent", "--help"]

FROM $BASE
COPY --from=build /opt/lateen/whole /opt/lateen/whole
COPY --from=build /opt/lateen/agent.json /opt/lateen/
ENV PATH=/opt/lateen/whole/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["lateen", "--help"]
