pytest_plugins = ["devstack.fixtures", "fcm_standin.plugin"]
