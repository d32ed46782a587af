# shellcheck shell=bash
# A private nginx on loopback that serves the folder `www` over HTTPS, for nginx.sh and
# scripts/bench-nginx. All its files are in the current folder. The caller defines `fail`.

PATH=$PATH:/usr/sbin
nginx_master=''

prepare_nginx() {
    mkdir www
    OPENSSL_CONF=/dev/null command openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
        -subj /CN=claes -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>log ||
        fail "no certificate: $(cat log)"
}

configure_nginx() {
    local kind
    ((EUID != 0)) || echo 'user root;'
    echo 'daemon off; pid nginx.pid; error_log stderr; events {} http { access_log off;'
    for kind in client_body proxy fastcgi uwsgi scgi; do
        echo "${kind}_temp_path temporary;"
    done
    echo "server { listen 127.0.0.1:$port ssl; root www; ssl_protocols TLSv1.2 TLSv1.3;"
    echo 'ssl_certificate cert.pem; ssl_certificate_key key.pem; } }'
}

# start_nginx [WRAPPER...]: it logs to server.log.
# nginx cannot pick a port, so this offers it random ones. It writes its pid once it holds one.
start_nginx() {
    local tries
    for ((tries = 0; tries < 10; tries++)); do
        port=$((20000 + RANDOM % 10000))
        configure_nginx >nginx.conf
        "$@" nginx -p "$PWD" -c nginx.conf -e stderr 2>server.log &
        while [[ ! -s nginx.pid ]] && kill -0 $! 2>/dev/null; do
            sleep 0.02
        done
        [[ ! -s nginx.pid ]] || {
            nginx_job=$! nginx_master=$(<nginx.pid)
            return
        }
    done
    fail "nginx did not start: $(cat server.log)"
}

stop_nginx() {
    [[ -n $nginx_master ]] || return 0
    kill -QUIT "$nginx_master"
    nginx_master=''
    wait "$nginx_job"
}

# download FILE 1.2|1.3 128|256 [WRAPPER...]: prints the file, fetched under that TLS and AES-GCM.
download() {
    local hash=$(($3 == 128 ? 256 : 384))
    "${@:4}" curl -q -fsS --noproxy '*' --cacert cert.pem "--tlsv$2" --tls-max "$2" \
        --ciphers "ECDHE-ECDSA-AES$3-GCM-SHA$hash" --tls13-ciphers "TLS_AES_$3_GCM_SHA$hash" \
        "https://127.0.0.1:$port/$1"
}
