//! A web server on loopback that notes the JSON that is posted to it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::Value;

use super::until;

pub struct Listener {
    pub url: String,
    posts: Arc<Mutex<Vec<Value>>>,
}

impl Listener {
    /// It refuses the first `failures` posts, and notes none of those.
    pub fn start(failures: usize) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Self { url: format!("http://{}", socket.local_addr().unwrap()), posts: Arc::default() };
        let posts = listener.posts.clone();
        std::thread::spawn(move || {
            for (count, mut stream) in socket.incoming().flatten().enumerate() {
                let Some(post) = read_post(&stream) else { continue };
                let mut status = "503 Service Unavailable";
                if count >= failures {
                    posts.lock().unwrap().push(post);
                    status = "200 OK";
                }
                let _ = write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
            }
        });
        listener
    }

    /// The bodies so far, each with its `path`, once there are at least `count`.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Value {
        until(|| self.posts.lock().unwrap().clone(), |posts| posts.len() >= count).into()
    }
}

fn read_post(stream: &TcpStream) -> Option<Value> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok())?;
    let mut post: Value = serde_json::from_reader(reader.take(length)).ok()?;
    post["path"] = head[0].split(' ').nth(1)?.into();
    Some(post)
}
