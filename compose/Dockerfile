# covey, for services and nodes. Build from the repository's root:
#   docker build -f compose/Dockerfile .
# Jobs run inside the node's container, so give BASE an image with what they need, and Python 3.11+.
ARG BASE=python:3.12-slim
FROM ${BASE}

COPY . /opt/covey
RUN python -m pip install --no-cache-dir /opt/covey \
    && useradd --create-home covey \
    && install -d -o covey -m 700 /var/lib/covey

USER covey
WORKDIR /home/covey
ENV COVEY_HOME=/var/lib/covey
CMD ["covey", "--help"]
