//! Accepts connections, with or without TLS, as sockets that can be cut or silenced.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::Router;
use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::state::State;

/// A handler's hold on the connection that its request came over.
#[derive(Clone)]
pub struct Link {
    pub cut: CancellationToken,
    pub silence: CancellationToken,
}

pub struct Socket {
    stream: Either<TcpStream, TlsStream<TcpStream>>,
    pub link: Link,
    cut: Pin<Box<WaitForCancellationFutureOwned>>,
}

pub struct Listener {
    state: Arc<State>,
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
    handshakes: JoinSet<io::Result<(Socket, SocketAddr)>>,
}

impl Listener {
    /// Must be called inside the node's runtime. `protocol` is the one that TLS offers.
    pub fn bind(state: &Arc<State>, address: SocketAddr, protocol: &str) -> io::Result<Self> {
        let tcp = std::net::TcpListener::bind(address)?;
        tcp.set_nonblocking(true)?;
        let tls = state.setting(|settings| settings.tls.as_ref().map(|tls| tls.acceptor(protocol)));
        Ok(Self { state: state.clone(), tcp: TcpListener::from_std(tcp)?, tls, handshakes: JoinSet::new() })
    }

    /// Serves HTTP/1 and HTTP/2. Handlers can extract the `ConnectInfo<Link>`.
    pub fn serve(self, router: Router) {
        tokio::spawn(axum::serve(self, router.into_make_service_with_connect_info::<Link>()).into_future());
    }

    fn admit(&mut self, tcp: TcpStream, peer: SocketAddr) {
        let cut = {
            let mut records = self.state.records();
            records.connection_count += 1;
            records.connections.child_token()
        };
        if self.state.setting(|settings| settings.down) {
            return;
        }
        let tls = self.tls.clone();
        self.handshakes.spawn(async move {
            tcp.set_nodelay(true)?;
            let stream = match tls {
                Some(tls) => Either::Right(tls.accept(tcp).await?),
                None => Either::Left(tcp),
            };
            let link = Link { cut: cut.clone(), silence: CancellationToken::new() };
            Ok((Socket { stream, link, cut: Box::pin(cut.cancelled_owned()) }, peer))
        });
    }
}

impl axum::serve::Listener for Listener {
    type Io = Socket;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Socket, SocketAddr) {
        loop {
            tokio::select! {
                (tcp, peer) = axum::serve::Listener::accept(&mut self.tcp) => self.admit(tcp, peer),
                Some(handshake) = self.handshakes.join_next() => {
                    if let Ok(Ok(accepted)) = handshake {
                        return accepted;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

impl Connected<IncomingStream<'_, Listener>> for Link {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        stream.io().link.clone()
    }
}

impl Socket {
    /// Fails once the link is cut, and has the task woken when that happens.
    fn check_cut(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        match self.cut.as_mut().poll(context) {
            Poll::Ready(()) => Err(io::ErrorKind::ConnectionReset.into()),
            Poll::Pending => Ok(()),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check_cut(context)?;
        let start = buffer.filled().len();
        loop {
            ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
            // A silent socket goes on reading, only to notice the peer leaving.
            if buffer.filled().len() == start || !self.link.silence.is_cancelled() {
                return Poll::Ready(Ok(()));
            }
            buffer.set_filled(start);
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_cut(context)?;
        if self.link.silence.is_cancelled() {
            return Poll::Ready(Ok(bytes.len()));
        }
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
