"""What `lapse promote` checks and says under etcd."""


def test_promote_changes_nothing_if_the_others_cannot_reach_the_node(cluster, lapse):
    primary = cluster.begin(size=2).nodes[0]
    # Nothing listens there.
    hidden = cluster.add("--peer-host", "127.0.0.2", "--replica-announce-ip", "127.0.0.1")
    cluster.settle()
    hidden.await_registration()
    epoch = primary.election().epoch_number
    refused = lapse.run("--url", hidden.url, "promote")
    assert refused.code != 0
    assert f"cannot reach it at 127.0.0.2:{hidden.grpc_port}" in refused.error
    assert primary.leads()
    assert primary.election().epoch_number == epoch


def test_force_says_that_it_cannot_stop_a_primary_that_holds_promises(cluster, lapse):
    node = cluster.add()
    node.await_registration()
    forced = lapse.run("--url", node.url, "promote", "--force")
    assert forced.code == 0
    assert "--force cannot stop a primary" in forced.error
