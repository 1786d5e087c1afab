//! The manual's settings for Azure and for gateways, and servers behind a private authority.

use regex::Regex;

use super::*;

#[test]
fn the_manuals_settings_for_azure_and_gateways_work() {
    let manual = std::fs::read_to_string(workspace().join("docs/models.md")).unwrap();
    let (_, section) = manual.split_once("## Azure and gateways").unwrap();
    let section = section.split("\n## ").next().unwrap();
    let blocks = section.split("```toml\n").skip(1);
    let blocks: Vec<_> = blocks.map(|it| it.split("```").next().unwrap()).collect();
    let expected = [
        ("/openai/v1/responses?", "api-key", "max_output_tokens"),
        (
            "/openai/deployments/gpt-6.2-sol/chat/completions?api-version=2025-04-01-preview",
            "api-key",
            "max_completion_tokens",
        ),
        ("/v1/chat/completions?", "authorization", "max_tokens"),
        ("/anthropic/v1/messages?", "x-api-key", "max_tokens"),
    ];
    assert_eq!(blocks.len(), expected.len());

    let origin = Regex::new("https://[a-z.-]+").unwrap();
    for (block, (address, header, limit)) in blocks.into_iter().zip(expected) {
        let rig = Rig::new([bash("echo marker"), say("Done.")])
            .without_settings()
            .env("AZURE_OPENAI_API_KEY", "key-for-the-test")
            .env("GATEWAY_API_KEY", "key-for-the-test");
        rig.configure(&origin.replace_all(block, rig.model.url()));
        let ran = rig
            .ctl(["run", "--mode", "auto", "--max-cost", "5", "hi"])
            .ok();
        assert_has(&ran.stdout, "Done.");
        let request = rig.model.request(1);
        assert_eq!(format!("{}?{}", request.path, request.query), address);
        assert_has(
            request.headers[header].to_str().unwrap(),
            "key-for-the-test",
        );
        assert!(request.body[limit].is_u64(), "{address}");
        assert_has(request.results()[0], "marker");
    }
}

#[test]
fn the_certificate_authority_in_the_clients_shell_counts_for_that_client_alone() {
    let rig = Rig::new([say("One"), say("Two")]);
    rig.sh(
        "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'; mkdir ca
         openssl req -x509 $key -keyout ca.key -out ca/root.pem -subj /CN=office
         openssl req $key -keyout server.key -out server.csr -subj /CN=gateway
         echo subjectAltName=IP:127.0.0.1 >names
         openssl x509 -req -in server.csr -CA ca/root.pem -CAkey ca.key -set_serial 2 \\
             -extfile names -out server.pem",
    );
    let as_saved = rig.read("ca/root.pem").replace('\n', "\r\n");
    rig.write("saved.pem", format!("\u{feff}{}", as_saved.trim_end()));

    let (_, port) = rig.model.url().rsplit_once(':').unwrap();
    let front = python(&rig, "tls_front.py").args(["server.pem", "server.key", port]);
    let front = front.spawn();
    let printed = front.wait_stdout(" is the port");
    let port = printed.split(' ').next().unwrap();
    rig.configure(&format!(
        "providers.scripted = {{ base_url = 'https://127.0.0.1:{port}/v1', max_retries = 0 }}"
    ));
    rig.start();

    for (variable, path) in [("SSL_CERT_FILE", "saved.pem"), ("SSL_CERT_DIR", "ca")] {
        let client = rig.agentctl(["run", "hi"]).env(variable, rig.path(path));
        client.run().ok();
    }
    assert_has(rig.ctl(["model", "test"]).exits(1).stderr, "SSL_CERT_FILE");
}
