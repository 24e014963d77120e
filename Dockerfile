# The full image has the compiler that builds the core; the one that runs does not need it.
FROM python:3.11 AS build
COPY . /source
RUN python -m venv /opt/treadle && /opt/treadle/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/treadle /opt/treadle
RUN useradd --create-home treadle && install -d -m 700 -o treadle -g treadle /data
ENV PATH=/opt/treadle/bin:$PATH TREADLE_HOME=/data
USER treadle
WORKDIR /home/treadle
ENTRYPOINT ["treadle"]
