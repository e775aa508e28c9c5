# One image for both of Coworld's roles: the host is the default command, /bin/coins-player a seat.
FROM docker.io/library/python:3.11-slim

# numba keeps compiled code for one kind of processor. "generic" lets this build's serve any node.
ENV NUMBA_CPU_NAME=generic PYTHONUNBUFFERED=1

COPY . /src
RUN pip install --no-cache-dir '/src[host]' \
    && ln -s /usr/local/bin/coins /usr/local/bin/coins-player /bin/ \
    && coins play champion reciprocator --json

# It stays root, since Coworld's local runner mounts a folder that only its owner may write to.
WORKDIR /game
ENV COGAME_HOST=0.0.0.0 COGAME_PORT=8080 COINS_PLAYER_PROTOCOL=coins.player.v2
EXPOSE 8080
CMD ["/bin/coins", "serve"]
