//! How the page's files are served, and to which sites.

use super::Web;
use crate::harness::*;

#[test]
fn each_file_is_served_with_its_type_a_strict_policy_and_a_tag_of_its_content() {
    let rig = Rig::new([]);
    let (web, _) = Web::link(&rig, &["--no-open"]);
    let get = |path: &str, headers: &str| {
        web.exchange(
            &format!("GET {path}"),
            &format!("Host: localhost\r\n{headers}"),
            "",
        )
    };

    let mut tags = Vec::new();
    // The page's modules are served as one script, and its styles as one sheet.
    for (path, part, content_type) in [
        ("/", "index.html", "text/html"),
        ("/main.js?x", "shell/theme.js", "text/javascript"),
        ("/styles/main.css", "styles/theme.css", "text/css"),
    ] {
        let (head, body) = get(path, "");
        let source = rig.read(workspace().join("daemon/web/page").join(part));
        assert!(
            body.contains(source.rsplit("\n\n").next().unwrap()),
            "{path}"
        );
        assert_lacks(&head, "content-encoding");
        assert_has(
            &head,
            &format!("content-type: {content_type}; charset=utf-8"),
        );
        assert_has(&head, "default-src 'none'; script-src 'self';");
        assert_has(&head, "frame-ancestors 'none'");
        assert_has(&head, "x-content-type-options: nosniff");
        assert_has(&head, "cache-control: no-cache");
        for absent in ["unsafe-", "access-control-", "set-cookie"] {
            assert_lacks(&head, absent);
        }

        let tag = head.lines().find_map(|line| line.strip_prefix("etag: "));
        tags.push(format!("If-None-Match: W/{}\r\n", tag.unwrap()));
    }
    assert_has(get("/", &tags[0]).0, "HTTP/1.1 304");
    assert_has(get("/", &tags[1]).0, "HTTP/1.1 200");

    let (head, _) = get("/main.js", "Accept-Encoding: br, gzip\r\n");
    assert_has(&head, "content-encoding: gzip");
    assert_has(&head, "vary: accept-encoding");
    let (head, _) = get("/main.js", "Accept-Encoding: gzip;q=0\r\n");
    assert_lacks(&head, "content-encoding");

    for path in [
        "/../package.json",
        "/%2e%2e/package.json",
        "/vendor/vendor.d.ts",
        "/daemon/",
    ] {
        let (head, _) = get(path, "");
        assert_has(&head, "HTTP/1.1 404");
        assert_has(&head, "content-security-policy");
    }
}

#[test]
fn a_proxy_is_let_in_once_the_users_settings_name_it_and_no_other_site_is() {
    let rig = Rig::new([]).file(".agentd/config.toml", "http.hosts = ['other.example']");
    rig.ctl(["trust", "--yes"]);
    let device = Web::log_in(&rig, &["pair"]);
    let own = device.address.as_str();
    let status = |host: &str, origin: &str| {
        let bearer = format!("Bearer {}", device.token);
        let headers = [
            ("host", host),
            ("origin", origin),
            ("authorization", bearer.as_str()),
        ];
        device.upgrade(&headers).err().unwrap_or(101)
    };
    assert_eq!(status("box.example", "https://box.example"), 403);

    let hosts = r#"["HTTPS://Box.Example/", "lab.example:8443"]"#;
    rig.ctl(["config", "set", "http.hosts", hosts]).ok();
    for (host, origin, expected) in [
        (own, format!("http://{own}").as_str(), 101),
        ("box.example", "https://box.example", 101),
        (own, "https://box.example", 101),
        ("lab.example", "https://lab.example:8443", 101),
        ("box.example", "http://box.example", 403),
        ("box.example", "https://box.example:8443", 403),
        ("box.example", "https://other.example", 403),
        ("other.example", "https://other.example", 403),
        ("box.example.other.example", "https://box.example", 403),
        (own, "http://127.0.0.1:1", 403),
    ] {
        assert_eq!(status(host, origin), expected, "{host} from {origin}");
    }

    for wrong in [
        "*.example",
        "http://box.example",
        "box.example/agentd",
        "a@box.example",
        "",
    ] {
        let set = rig.ctl(["config", "set", "http.hosts", &json!([wrong]).to_string()]);
        assert_has(set.exits(2).stderr, "is no host name");
    }
}
