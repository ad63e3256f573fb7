//! A TCP listener that closes the connections of clients that stop reading.

use std::{io, net::SocketAddr, pin::Pin, time::Duration};

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutWriter;

pub(crate) struct WriteTimeoutListener {
    pub listener: TcpListener,
    /// How long one write may wait for space in the socket's buffer.
    pub write_timeout: Duration,
}

impl Listener for WriteTimeoutListener {
    type Io = Pin<Box<TimeoutWriter<TcpStream>>>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        let (stream, address) = Listener::accept(&mut self.listener).await;
        // A streamed reply ends with a small write, which must not wait for a delayed ACK.
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.write_timeout));
        (Box::pin(stream), address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
