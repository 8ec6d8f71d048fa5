//! A TCP relay on loopback whose connections can stop forwarding without closing.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use tfchurn_testkit::Postgres;

struct Connection {
    client: TcpStream,
    server: TcpStream,
    is_silent: AtomicBool,
}

#[derive(Default)]
struct RelayState {
    connections: Mutex<Vec<Arc<Connection>>>,
    drops_next_commit: AtomicBool,
    is_stopped: AtomicBool,
}

pub struct Relay {
    port: u16,
    database_url: String,
    state: Arc<RelayState>,
}

impl Relay {
    pub fn start(postgres: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, postgres_port) = (listener.local_addr().unwrap().port(), postgres.get_port());
        let database_url = postgres.get_url().replace(&format!(":{postgres_port}/"), &format!(":{port}/"));
        let relay = Self { port, database_url, state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.is_stopped.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", postgres_port)) else { continue };
                let connection = Arc::new(Connection { client, server, is_silent: AtomicBool::new(false) });
                state.connections.lock().unwrap().push(connection.clone());
                for is_request in [true, false] {
                    let (state, connection) = (state.clone(), connection.clone());
                    thread::spawn(move || forward_bytes(&state, &connection, is_request));
                }
            }
        });
        relay
    }

    pub fn get_database_url(&self) -> &str {
        &self.database_url
    }

    /// The connections that are open now discard all further bytes. New connections are unaffected.
    pub fn silence_open_connections(&self) {
        for connection in self.state.connections.lock().unwrap().iter() {
            connection.is_silent.store(true, SeqCst);
        }
    }

    /// The next connection that sends `COMMIT` discards it and all further bytes, so its transaction keeps its locks.
    pub fn drop_next_commit(&self) {
        self.state.drops_next_commit.store(true, SeqCst);
    }

    pub fn has_silent_connection(&self) -> bool {
        self.state.connections.lock().unwrap().iter().any(|connection| connection.is_silent.load(SeqCst))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, SeqCst);
        // Unblocks the thread that waits in `accept`.
        _ = TcpStream::connect(("127.0.0.1", self.port));
        for connection in self.state.connections.lock().unwrap().iter() {
            _ = connection.client.shutdown(Shutdown::Both);
            _ = connection.server.shutdown(Shutdown::Both);
        }
    }
}

/// Copies one direction of `connection` until it closes. A silent connection does not forward the close either.
fn forward_bytes(state: &RelayState, connection: &Connection, is_request: bool) {
    let Connection { client, server, is_silent } = connection;
    let (mut reader, mut writer) = if is_request { (client, server) } else { (server, client) };
    _ = writer.set_nodelay(true);
    let mut buffer = [0; 1 << 16];
    while let Ok(byte_count @ 1..) = reader.read(&mut buffer) {
        let bytes = &buffer[..byte_count];
        let is_commit = is_request && memchr::memmem::find(bytes, b"COMMIT\0").is_some();
        if is_commit && state.drops_next_commit.swap(false, SeqCst) {
            is_silent.store(true, SeqCst);
        }
        if !is_silent.load(SeqCst) && writer.write_all(bytes).is_err() {
            break;
        }
    }
    if !is_silent.load(SeqCst) {
        _ = writer.shutdown(Shutdown::Write);
    }
}
