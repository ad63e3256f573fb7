/// The messages that may also be written as JSON.
const AS_JSON: [&str; 2] = ["ReplayRequest", "ReplayCancel"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=../../proto");
    let files = protox::compile(["bus.proto", "document.proto", "replay.proto"], ["../../proto"])?;
    let mut config = prost_build::Config::new();
    for message in AS_JSON {
        config.type_attribute(message, "#[derive(serde::Serialize, serde::Deserialize)]");
        config.type_attribute(message, "#[serde(default, deny_unknown_fields)]");
    }
    config.bytes(["."]).compile_fds(files)?;
    Ok(())
}
