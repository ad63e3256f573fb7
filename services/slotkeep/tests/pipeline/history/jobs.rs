use serde_json::json;
use slotkeep_simchain::{
    Fault, Method, Scope, Signature,
    addresses::{COMMON_PROGRAM, LOADED_ADDRESS, RARE_PROGRAM},
};

use super::World;
use crate::harness::eventually;

fn write_list(world: &World, signatures: &[Signature]) {
    world
        .bed
        .write("list.txt", signatures.iter().map(|signature| format!("{signature}\r\n")).collect::<String>());
}

async fn wait_for_states(world: &World, expected: &[&str]) {
    eventually(&format!("the jobs are {expected:?}"), async || {
        let jobs = world.bed.slotkeep(&["jobs", "--json"]).await.ok().json();
        jobs.as_array().unwrap().iter().map(|job| job["state"].as_str().unwrap()).eq(expected.iter().copied())
    })
    .await;
}

#[tokio::test]
async fn listed_signatures_come_through_the_command_s_own_endpoint_and_an_unknown_one_is_named() {
    let world = World::new(90..=130).await;
    let (real, unknown) = (world.all_in(100..=110), Signature([7; 64]));
    write_list(&world, &[&real[..], &[unknown]].concat());
    world.node.inject(Fault::Null, Scope::call(Method::GetTransaction).times_each(1));
    let theirs = world.other_node();
    let _services = world.bed.run(&["--rpc", &theirs.rpc_url(), "--poll", "false"]).await;

    let ended = world.backfill(&["--signatures", "list.txt", "--json"]).await;
    assert_eq!(ended.failed_with(&unknown.to_string()).json()["missing"], json!([unknown.to_string()]));
    world.assert_holds(real.clone()).await;
    assert!(theirs.calls_to(Method::GetTransaction).is_empty());

    write_list(&world, &real);
    let fetched = world.node.calls_to(Method::GetTransaction).len();
    let again = world.backfill(&["--signatures", "list.txt", "--json"]).await.ok().json();
    assert_eq!(again["already_present"], real.len());
    assert_eq!(world.node.calls_to(Method::GetTransaction).len(), fetched);
}

#[tokio::test]
async fn handed_jobs_use_their_endpoint_outlive_the_services_and_can_be_cancelled() {
    let world = World::new(90..=300).await;
    let chosen = world.other_node();
    let [first, second] = [format!("first={}", world.node.rpc_url()), format!("chosen={}", chosen.rpc_url())];
    let run = ["--rpc", &first, "--rpc", &second, "--poll", "false"];
    let hand_over = async |args: &[&str]| {
        world.bed.slotkeep(&[&["backfill", "--endpoint", "chosen"], args].concat()).await.ok();
    };
    chosen.inject(Fault::Never, Scope::call(Method::GetBlock).slots(100..=110));
    let services = world.bed.run(&run).await;
    let refused = world.bed.slotkeep(&["backfill", "--slots", "1..2", "--endpoint", &chosen.rpc_url()]).await;
    assert!(!refused.failed_with("--endpoint must be").stderr.contains("127.0.0.1"));
    world
        .bed
        .slotkeep(&["backfill", "--slots", "1..2", "--endpoint", "typo"])
        .await
        .failed_with("chosen, first");

    write_list(&world, &world.all_in(140..=142));
    hand_over(&["--slots", "100..104"]).await;
    hand_over(&["--slots", "105..110"]).await;
    hand_over(&["--slots", "120..130", "--address", &COMMON_PROGRAM.to_string()]).await;
    hand_over(&["--signatures", "list.txt"]).await;
    wait_for_states(&world, &["running", "waiting", "waiting", "waiting"]).await;
    world.bed.slotkeep(&["jobs", "cancel", "1"]).await.ok();
    wait_for_states(&world, &["cancelled", "running", "waiting", "waiting"]).await;
    services.stop().await.ok();

    chosen.heal();
    let _services = world.bed.run(&run).await;
    wait_for_states(&world, &["cancelled", "finished", "finished", "finished"]).await;
    let expected =
        [world.all_in(105..=110), world.naming(COMMON_PROGRAM, 120..=130), world.all_in(140..=142)];
    world.assert_holds(expected.concat()).await;
    let provenance = "SELECT DISTINCT endpoint_code, origin FROM raw.observations";
    assert_eq!(world.bed.rows(provenance).await, ["chosen|backfill"]);
    world.bed.slotkeep(&["coverage"]).await.ok();
    world.bed.slotkeep(&["jobs", "cancel", "2"]).await.failed_with("no unfinished job");
}

#[tokio::test]
async fn several_addresses_come_from_flags_or_the_settings_and_a_repeat_keeps_the_counts() {
    let world = World::new(90..=130).await;
    let [rare, loaded] = [RARE_PROGRAM, LOADED_ADDRESS].map(|address| address.to_string());
    let list_expected = |slots| {
        world.chain.signatures(slots, |it| it.mentions(&RARE_PROGRAM) || it.mentions(&LOADED_ADDRESS))
    };
    let args = ["--address", &rare, "--address", &loaded, "--slots", "100..110"];
    world.backfill(&args).await.ok();
    world.assert_holds(list_expected(100..=110)).await;
    let jobs = world.bed.slotkeep(&["jobs", "--json"]).await.ok().json();
    assert!(
        jobs[0]["note"]
            .as_str()
            .unwrap()
            .starts_with(&format!("{} inserted", list_expected(100..=110).len()))
    );

    world.backfill(&args).await.ok();
    world.backfill(&["--slots", "100..999"]).await.failed_with("past the chain's tip");
    assert_eq!(world.bed.slotkeep(&["jobs", "--json"]).await.ok().json(), jobs);

    let source = format!("[[source]]\ncode = 'a'\nkind = 'poll'\nfilters.b.addresses = ['{loaded}']\n");
    world.bed.write("slotkeep.toml", format!("rpc_rate = 2000\naddress = ['{rare}']\n{source}"));
    world.backfill(&["--slots", "111..120"]).await.ok();
    world.assert_holds(list_expected(100..=120)).await;
    world.backfill(&["--all", "--address", &rare]).await.failed_with("cannot be used with --all");
    world.backfill(&["--all", "--slots", "100..120"]).await.ok();
    world.assert_holds(world.all_in(100..=120)).await;
}
