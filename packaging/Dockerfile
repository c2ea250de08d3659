# From the repository's root: docker build -f packaging/Dockerfile -t lateen:0.1.0 .
FROM python:3.11-slim
COPY . /source
RUN pip install --no-cache-dir /source && rm -r /source \
    && mkdir /opt/lateen && python -m controlplane.netmon.building > /opt/lateen/agent.json
CMD ["lateen", "--help"]
