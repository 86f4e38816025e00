//! The baseline for `make bench`: a bare NATS request and reply. Prints each one's time in microseconds.

use std::error::Error;
use std::time::Instant;

use futures_util::StreamExt;

type Result = std::result::Result<(), Box<dyn Error + Send + Sync>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let [_, server, count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: bare_round_trip SERVER COUNT".into());
    };
    let (ready, is_ready) = tokio::sync::oneshot::channel();
    std::thread::spawn({
        let server = server.clone();
        move || serve_requests(&server, ready)
    });
    is_ready.await?;

    let (client, mut samples) = (async_nats::connect(server).await?, Vec::new());
    while client.request("bare", "".into()).await.is_err() {}
    for _ in 0..count.parse()? {
        let started = Instant::now();
        client.request("bare", vec![b'x'; 64].into()).await?;
        samples.push(started.elapsed().as_secs_f64() * 1e6);
    }
    println!("{}", serde_json::json!({ "samples": samples }));
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn serve_requests(server: &str, ready: tokio::sync::oneshot::Sender<()>) -> Result {
    let client = async_nats::connect(server).await?;
    let mut requests = client.subscribe("bare").await?;
    let _ = ready.send(());
    while let Some(request) = requests.next().await {
        client.publish(request.reply.ok_or("no reply subject")?, request.payload).await?;
    }
    Ok(())
}
