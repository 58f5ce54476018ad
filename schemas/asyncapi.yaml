# Generated from covey_schemas by `make spec`. Do not edit.
asyncapi: 3.0.0
info: {title: covey, version: 0.1.0, description: 'Channel addresses are AMQP routing keys on the topic
    exchange `covey`.

    Over MQTT they are topics, with `/` for `.`. Operations are named from covey''s side.

    docs/messages.md explains replies, repeats and subscriptions.'}
defaultContentType: application/json
servers:
  amqp:
    host: '{address}'
    protocol: amqp
    variables:
      address: {description: The host and port in `covey url`.}
  mqtt:
    host: '{address}'
    protocol: mqtt
    variables:
      address: {description: The host and port in `covey url --mqtt`.}
channels:
  command.job.submit:
    address: covey.cmd.job.submit
    messages:
      command.job.submit: {$ref: '#/components/messages/command.job.submit'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.job.cancel:
    address: covey.cmd.job.cancel
    messages:
      command.job.cancel: {$ref: '#/components/messages/command.job.cancel'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.job.rerun:
    address: covey.cmd.job.rerun
    messages:
      command.job.rerun: {$ref: '#/components/messages/command.job.rerun'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.job.update:
    address: covey.cmd.job.update
    messages:
      command.job.update: {$ref: '#/components/messages/command.job.update'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.job.hold:
    address: covey.cmd.job.hold
    messages:
      command.job.hold: {$ref: '#/components/messages/command.job.hold'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.job.release:
    address: covey.cmd.job.release
    messages:
      command.job.release: {$ref: '#/components/messages/command.job.release'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.job.requeue:
    address: covey.cmd.job.requeue
    messages:
      command.job.requeue: {$ref: '#/components/messages/command.job.requeue'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.job.signal:
    address: covey.cmd.job.signal
    messages:
      command.job.signal: {$ref: '#/components/messages/command.job.signal'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.process.start:
    address: covey.cmd.process.start
    messages:
      command.process.start: {$ref: '#/components/messages/command.process.start'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.process.stop:
    address: covey.cmd.process.stop
    messages:
      command.process.stop: {$ref: '#/components/messages/command.process.stop'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.process.clear:
    address: covey.cmd.process.clear
    messages:
      command.process.clear: {$ref: '#/components/messages/command.process.clear'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.process.adjust:
    address: covey.cmd.process.adjust
    messages:
      command.process.adjust: {$ref: '#/components/messages/command.process.adjust'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.allocation.request:
    address: covey.cmd.allocation.request
    messages:
      command.allocation.request: {$ref: '#/components/messages/command.allocation.request'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.allocation.release:
    address: covey.cmd.allocation.release
    messages:
      command.allocation.release: {$ref: '#/components/messages/command.allocation.release'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.allocation.update:
    address: covey.cmd.allocation.update
    messages:
      command.allocation.update: {$ref: '#/components/messages/command.allocation.update'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.pool.create:
    address: covey.cmd.pool.create
    messages:
      command.pool.create: {$ref: '#/components/messages/command.pool.create'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.pool.destroy:
    address: covey.cmd.pool.destroy
    messages:
      command.pool.destroy: {$ref: '#/components/messages/command.pool.destroy'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.cluster.resolve:
    address: covey.cmd.cluster.resolve
    messages:
      command.cluster.resolve: {$ref: '#/components/messages/command.cluster.resolve'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.ports.acquire:
    address: covey.cmd.ports.acquire
    messages:
      command.ports.acquire: {$ref: '#/components/messages/command.ports.acquire'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.ports.release:
    address: covey.cmd.ports.release
    messages:
      command.ports.release: {$ref: '#/components/messages/command.ports.release'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.node.drain:
    address: covey.cmd.node.drain
    messages:
      command.node.drain: {$ref: '#/components/messages/command.node.drain'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.node.resume:
    address: covey.cmd.node.resume
    messages:
      command.node.resume: {$ref: '#/components/messages/command.node.resume'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.node.stop:
    address: covey.cmd.node.stop
    messages:
      command.node.stop: {$ref: '#/components/messages/command.node.stop'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.node.remove:
    address: covey.cmd.node.remove
    messages:
      command.node.remove: {$ref: '#/components/messages/command.node.remove'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.quota.set:
    address: covey.cmd.quota.set
    messages:
      command.quota.set: {$ref: '#/components/messages/command.quota.set'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.quota.clear:
    address: covey.cmd.quota.clear
    messages:
      command.quota.clear: {$ref: '#/components/messages/command.quota.clear'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.config.set:
    address: covey.cmd.config.set
    messages:
      command.config.set: {$ref: '#/components/messages/command.config.set'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  command.supply.report:
    address: covey.cmd.supply.report
    messages:
      command.supply.report: {$ref: '#/components/messages/command.supply.report'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  driver:
    address: covey.cmd.{noun}.{verb}.{job}
    messages:
      driver: {$ref: '#/components/messages/driver'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      noun: {}
      verb: {}
      job: {}
  query.job.get:
    address: covey.ask.job.get
    messages:
      query.job.get: {$ref: '#/components/messages/query.job.get'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.job.tasks:
    address: covey.ask.job.tasks
    messages:
      query.job.tasks: {$ref: '#/components/messages/query.job.tasks'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.job.list:
    address: covey.ask.job.list
    messages:
      query.job.list: {$ref: '#/components/messages/query.job.list'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.process.ping:
    address: covey.ask.process.ping
    messages:
      query.process.ping: {$ref: '#/components/messages/query.process.ping'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.device.list:
    address: covey.ask.device.list
    messages:
      query.device.list: {$ref: '#/components/messages/query.device.list'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.allocation.why:
    address: covey.ask.allocation.why
    messages:
      query.allocation.why: {$ref: '#/components/messages/query.allocation.why'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.ports.list:
    address: covey.ask.ports.list
    messages:
      query.ports.list: {$ref: '#/components/messages/query.ports.list'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.node.list:
    address: covey.ask.node.list
    messages:
      query.node.list: {$ref: '#/components/messages/query.node.list'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.output.read:
    address: covey.call.output.read.{node}
    messages:
      query.output.read: {$ref: '#/components/messages/query.output.read'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      node: {}
  query.input.write:
    address: covey.call.input.write.{node}
    messages:
      query.input.write: {$ref: '#/components/messages/query.input.write'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      node: {}
  query.connection.open:
    address: covey.call.connection.open.{node}
    messages:
      query.connection.open: {$ref: '#/components/messages/query.connection.open'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      node: {}
  query.connection.read:
    address: covey.call.connection.read.{node}
    messages:
      query.connection.read: {$ref: '#/components/messages/query.connection.read'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      node: {}
  query.connection.write:
    address: covey.call.connection.write.{node}
    messages:
      query.connection.write: {$ref: '#/components/messages/query.connection.write'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      node: {}
  query.connection.close:
    address: covey.call.connection.close.{node}
    messages:
      query.connection.close: {$ref: '#/components/messages/query.connection.close'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      node: {}
  query.cluster.get:
    address: covey.ask.cluster.get
    messages:
      query.cluster.get: {$ref: '#/components/messages/query.cluster.get'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.driver.status:
    address: covey.ask.driver.status
    messages:
      query.driver.status: {$ref: '#/components/messages/query.driver.status'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.scheduler.status:
    address: covey.ask.scheduler.status
    messages:
      query.scheduler.status: {$ref: '#/components/messages/query.scheduler.status'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.allocator.status:
    address: covey.ask.allocator.status
    messages:
      query.allocator.status: {$ref: '#/components/messages/query.allocator.status'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.manager.status:
    address: covey.ask.manager.status
    messages:
      query.manager.status: {$ref: '#/components/messages/query.manager.status'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.token.issue:
    address: covey.ask.token.issue
    messages:
      query.token.issue: {$ref: '#/components/messages/query.token.issue'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.token.revoke:
    address: covey.ask.token.revoke
    messages:
      query.token.revoke: {$ref: '#/components/messages/query.token.revoke'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.token.list:
    address: covey.ask.token.list
    messages:
      query.token.list: {$ref: '#/components/messages/query.token.list'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.quota.list:
    address: covey.ask.quota.list
    messages:
      query.quota.list: {$ref: '#/components/messages/query.quota.list'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.config.list:
    address: covey.ask.config.list
    messages:
      query.config.list: {$ref: '#/components/messages/query.config.list'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.usage.get:
    address: covey.ask.usage.get
    messages:
      query.usage.get: {$ref: '#/components/messages/query.usage.get'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.usage.idle:
    address: covey.ask.usage.idle
    messages:
      query.usage.idle: {$ref: '#/components/messages/query.usage.idle'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  query.supply.demand:
    address: covey.ask.supply.demand
    messages:
      query.supply.demand: {$ref: '#/components/messages/query.supply.demand'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
  event.job.accepted:
    address: covey.evt.job.accepted.{subject}
    messages:
      event.job.accepted: {$ref: '#/components/messages/event.job.accepted'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.resolved:
    address: covey.evt.job.resolved.{subject}
    messages:
      event.job.resolved: {$ref: '#/components/messages/event.job.resolved'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.started:
    address: covey.evt.job.started.{subject}
    messages:
      event.job.started: {$ref: '#/components/messages/event.job.started'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.retrying:
    address: covey.evt.job.retrying.{subject}
    messages:
      event.job.retrying: {$ref: '#/components/messages/event.job.retrying'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.cancelling:
    address: covey.evt.job.cancelling.{subject}
    messages:
      event.job.cancelling: {$ref: '#/components/messages/event.job.cancelling'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.succeeded:
    address: covey.evt.job.succeeded.{subject}
    messages:
      event.job.succeeded: {$ref: '#/components/messages/event.job.succeeded'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.failed:
    address: covey.evt.job.failed.{subject}
    messages:
      event.job.failed: {$ref: '#/components/messages/event.job.failed'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.cancelled:
    address: covey.evt.job.cancelled.{subject}
    messages:
      event.job.cancelled: {$ref: '#/components/messages/event.job.cancelled'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.forgotten:
    address: covey.evt.job.forgotten.{subject}
    messages:
      event.job.forgotten: {$ref: '#/components/messages/event.job.forgotten'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.updated:
    address: covey.evt.job.updated.{subject}
    messages:
      event.job.updated: {$ref: '#/components/messages/event.job.updated'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.held:
    address: covey.evt.job.held.{subject}
    messages:
      event.job.held: {$ref: '#/components/messages/event.job.held'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.released:
    address: covey.evt.job.released.{subject}
    messages:
      event.job.released: {$ref: '#/components/messages/event.job.released'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.requeuing:
    address: covey.evt.job.requeuing.{subject}
    messages:
      event.job.requeuing: {$ref: '#/components/messages/event.job.requeuing'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.signalled:
    address: covey.evt.job.signalled.{subject}
    messages:
      event.job.signalled: {$ref: '#/components/messages/event.job.signalled'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.job.task_cancelled:
    address: covey.evt.job.task_cancelled.{subject}
    messages:
      event.job.task_cancelled: {$ref: '#/components/messages/event.job.task_cancelled'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.accepted:
    address: covey.evt.process.accepted.{subject}
    messages:
      event.process.accepted: {$ref: '#/components/messages/event.process.accepted'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.stopping:
    address: covey.evt.process.stopping.{subject}
    messages:
      event.process.stopping: {$ref: '#/components/messages/event.process.stopping'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.stopped:
    address: covey.evt.process.stopped.{subject}
    messages:
      event.process.stopped: {$ref: '#/components/messages/event.process.stopped'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.cleared:
    address: covey.evt.process.cleared.{subject}
    messages:
      event.process.cleared: {$ref: '#/components/messages/event.process.cleared'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.lost:
    address: covey.evt.process.lost.{subject}
    messages:
      event.process.lost: {$ref: '#/components/messages/event.process.lost'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.started:
    address: covey.evt.process.started.{subject}
    messages:
      event.process.started: {$ref: '#/components/messages/event.process.started'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.exited:
    address: covey.evt.process.exited.{subject}
    messages:
      event.process.exited: {$ref: '#/components/messages/event.process.exited'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.stuck:
    address: covey.evt.process.stuck.{subject}
    messages:
      event.process.stuck: {$ref: '#/components/messages/event.process.stuck'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.adjusted:
    address: covey.evt.process.adjusted.{subject}
    messages:
      event.process.adjusted: {$ref: '#/components/messages/event.process.adjusted'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.quiet:
    address: covey.evt.process.quiet.{subject}
    messages:
      event.process.quiet: {$ref: '#/components/messages/event.process.quiet'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.inspected:
    address: covey.evt.process.inspected.{subject}
    messages:
      event.process.inspected: {$ref: '#/components/messages/event.process.inspected'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.process.noted:
    address: covey.evt.process.noted.{subject}
    messages:
      event.process.noted: {$ref: '#/components/messages/event.process.noted'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.allocation.updated:
    address: covey.evt.allocation.updated.{subject}
    messages:
      event.allocation.updated: {$ref: '#/components/messages/event.allocation.updated'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.allocation.granted:
    address: covey.evt.allocation.granted.{subject}
    messages:
      event.allocation.granted: {$ref: '#/components/messages/event.allocation.granted'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.allocation.waiting:
    address: covey.evt.allocation.waiting.{subject}
    messages:
      event.allocation.waiting: {$ref: '#/components/messages/event.allocation.waiting'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.allocation.preempted:
    address: covey.evt.allocation.preempted.{subject}
    messages:
      event.allocation.preempted: {$ref: '#/components/messages/event.allocation.preempted'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.allocation.resizing:
    address: covey.evt.allocation.resizing.{subject}
    messages:
      event.allocation.resizing: {$ref: '#/components/messages/event.allocation.resizing'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.allocation.released:
    address: covey.evt.allocation.released.{subject}
    messages:
      event.allocation.released: {$ref: '#/components/messages/event.allocation.released'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.pool.created:
    address: covey.evt.pool.created.{subject}
    messages:
      event.pool.created: {$ref: '#/components/messages/event.pool.created'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.pool.destroyed:
    address: covey.evt.pool.destroyed.{subject}
    messages:
      event.pool.destroyed: {$ref: '#/components/messages/event.pool.destroyed'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.partitions.assigned:
    address: covey.evt.partitions.assigned.{subject}
    messages:
      event.partitions.assigned: {$ref: '#/components/messages/event.partitions.assigned'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.cluster.resolved:
    address: covey.evt.cluster.resolved.{subject}
    messages:
      event.cluster.resolved: {$ref: '#/components/messages/event.cluster.resolved'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.ports.reserved:
    address: covey.evt.ports.reserved.{subject}
    messages:
      event.ports.reserved: {$ref: '#/components/messages/event.ports.reserved'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.ports.probed:
    address: covey.evt.ports.probed.{subject}
    messages:
      event.ports.probed: {$ref: '#/components/messages/event.ports.probed'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.ports.acquired:
    address: covey.evt.ports.acquired.{subject}
    messages:
      event.ports.acquired: {$ref: '#/components/messages/event.ports.acquired'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.ports.released:
    address: covey.evt.ports.released.{subject}
    messages:
      event.ports.released: {$ref: '#/components/messages/event.ports.released'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.joined:
    address: covey.evt.node.joined.{subject}
    messages:
      event.node.joined: {$ref: '#/components/messages/event.node.joined'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.left:
    address: covey.evt.node.left.{subject}
    messages:
      event.node.left: {$ref: '#/components/messages/event.node.left'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.ending:
    address: covey.evt.node.ending.{subject}
    messages:
      event.node.ending: {$ref: '#/components/messages/event.node.ending'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.ready:
    address: covey.evt.node.ready.{subject}
    messages:
      event.node.ready: {$ref: '#/components/messages/event.node.ready'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.lost:
    address: covey.evt.node.lost.{subject}
    messages:
      event.node.lost: {$ref: '#/components/messages/event.node.lost'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.stopping:
    address: covey.evt.node.stopping.{subject}
    messages:
      event.node.stopping: {$ref: '#/components/messages/event.node.stopping'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.removed:
    address: covey.evt.node.removed.{subject}
    messages:
      event.node.removed: {$ref: '#/components/messages/event.node.removed'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.suspected:
    address: covey.evt.node.suspected.{subject}
    messages:
      event.node.suspected: {$ref: '#/components/messages/event.node.suspected'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.drained:
    address: covey.evt.node.drained.{subject}
    messages:
      event.node.drained: {$ref: '#/components/messages/event.node.drained'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.node.resumed:
    address: covey.evt.node.resumed.{subject}
    messages:
      event.node.resumed: {$ref: '#/components/messages/event.node.resumed'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.command.rejected:
    address: covey.evt.command.rejected.{subject}
    messages:
      event.command.rejected: {$ref: '#/components/messages/event.command.rejected'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.service.started:
    address: covey.evt.service.started.{subject}
    messages:
      event.service.started: {$ref: '#/components/messages/event.service.started'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.quota.changed:
    address: covey.evt.quota.changed.{subject}
    messages:
      event.quota.changed: {$ref: '#/components/messages/event.quota.changed'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.quota.cleared:
    address: covey.evt.quota.cleared.{subject}
    messages:
      event.quota.cleared: {$ref: '#/components/messages/event.quota.cleared'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.config.changed:
    address: covey.evt.config.changed.{subject}
    messages:
      event.config.changed: {$ref: '#/components/messages/event.config.changed'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.gpu.measured:
    address: covey.evt.gpu.measured.{subject}
    messages:
      event.gpu.measured: {$ref: '#/components/messages/event.gpu.measured'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.gpu.idle:
    address: covey.evt.gpu.idle.{subject}
    messages:
      event.gpu.idle: {$ref: '#/components/messages/event.gpu.idle'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  event.supply.reported:
    address: covey.evt.supply.reported.{subject}
    messages:
      event.supply.reported: {$ref: '#/components/messages/event.supply.reported'}
    bindings:
      amqp:
        is: routingKey
        exchange: {name: covey, type: topic, durable: true}
    parameters:
      subject: {}
  replies:
    description: The AMQP `reply_to`, the MQTT 5 response topic, or the body's `reply_to`.
    address: null
    messages:
      answer: {$ref: '#/components/messages/answer'}
      reply.command.rejected: {$ref: '#/components/messages/reply.command.rejected'}
      reply.job.view: {$ref: '#/components/messages/reply.job.view'}
      reply.task.views: {$ref: '#/components/messages/reply.task.views'}
      reply.job.views: {$ref: '#/components/messages/reply.job.views'}
      reply.process.status: {$ref: '#/components/messages/reply.process.status'}
      reply.device.ledger: {$ref: '#/components/messages/reply.device.ledger'}
      reply.allocation.explanation: {$ref: '#/components/messages/reply.allocation.explanation'}
      reply.ports.view: {$ref: '#/components/messages/reply.ports.view'}
      reply.node.views: {$ref: '#/components/messages/reply.node.views'}
      reply.output.chunks: {$ref: '#/components/messages/reply.output.chunks'}
      reply.input.written: {$ref: '#/components/messages/reply.input.written'}
      reply.connection.opened: {$ref: '#/components/messages/reply.connection.opened'}
      reply.connection.piece: {$ref: '#/components/messages/reply.connection.piece'}
      reply.connection.sent: {$ref: '#/components/messages/reply.connection.sent'}
      reply.connection.closed: {$ref: '#/components/messages/reply.connection.closed'}
      reply.cluster.view: {$ref: '#/components/messages/reply.cluster.view'}
      reply.service.status: {$ref: '#/components/messages/reply.service.status'}
      reply.token.issued: {$ref: '#/components/messages/reply.token.issued'}
      reply.token.views: {$ref: '#/components/messages/reply.token.views'}
      reply.quota.views: {$ref: '#/components/messages/reply.quota.views'}
      reply.config.view: {$ref: '#/components/messages/reply.config.view'}
      reply.usage.report: {$ref: '#/components/messages/reply.usage.report'}
      reply.usage.idle_gpus: {$ref: '#/components/messages/reply.usage.idle_gpus'}
      reply.supply.demanded: {$ref: '#/components/messages/reply.supply.demanded'}
operations:
  command.job.submit:
    action: receive
    channel: {$ref: '#/channels/command.job.submit'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.job.cancel:
    action: receive
    channel: {$ref: '#/channels/command.job.cancel'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.job.rerun:
    action: receive
    channel: {$ref: '#/channels/command.job.rerun'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.job.update:
    action: receive
    channel: {$ref: '#/channels/command.job.update'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.job.hold:
    action: receive
    channel: {$ref: '#/channels/command.job.hold'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.job.release:
    action: receive
    channel: {$ref: '#/channels/command.job.release'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.job.requeue:
    action: receive
    channel: {$ref: '#/channels/command.job.requeue'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.job.signal:
    action: receive
    channel: {$ref: '#/channels/command.job.signal'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.process.start:
    action: receive
    channel: {$ref: '#/channels/command.process.start'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.process.stop:
    action: receive
    channel: {$ref: '#/channels/command.process.stop'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.process.clear:
    action: receive
    channel: {$ref: '#/channels/command.process.clear'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.process.adjust:
    action: receive
    channel: {$ref: '#/channels/command.process.adjust'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.allocation.request:
    action: receive
    channel: {$ref: '#/channels/command.allocation.request'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.allocation.release:
    action: receive
    channel: {$ref: '#/channels/command.allocation.release'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.allocation.update:
    action: receive
    channel: {$ref: '#/channels/command.allocation.update'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.pool.create:
    action: receive
    channel: {$ref: '#/channels/command.pool.create'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.pool.destroy:
    action: receive
    channel: {$ref: '#/channels/command.pool.destroy'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.cluster.resolve:
    action: receive
    channel: {$ref: '#/channels/command.cluster.resolve'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.ports.acquire:
    action: receive
    channel: {$ref: '#/channels/command.ports.acquire'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.ports.release:
    action: receive
    channel: {$ref: '#/channels/command.ports.release'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.node.drain:
    action: receive
    channel: {$ref: '#/channels/command.node.drain'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.node.resume:
    action: receive
    channel: {$ref: '#/channels/command.node.resume'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.node.stop:
    action: receive
    channel: {$ref: '#/channels/command.node.stop'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.node.remove:
    action: receive
    channel: {$ref: '#/channels/command.node.remove'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.quota.set:
    action: receive
    channel: {$ref: '#/channels/command.quota.set'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.quota.clear:
    action: receive
    channel: {$ref: '#/channels/command.quota.clear'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.config.set:
    action: receive
    channel: {$ref: '#/channels/command.config.set'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  command.supply.report:
    action: receive
    channel: {$ref: '#/channels/command.supply.report'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/answer'}
  driver:
    action: send
    channel: {$ref: '#/channels/driver'}
  query.job.get:
    action: receive
    channel: {$ref: '#/channels/query.job.get'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.job.view'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.job.tasks:
    action: receive
    channel: {$ref: '#/channels/query.job.tasks'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.task.views'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.job.list:
    action: receive
    channel: {$ref: '#/channels/query.job.list'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.job.views'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.process.ping:
    action: receive
    channel: {$ref: '#/channels/query.process.ping'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.process.status'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.device.list:
    action: receive
    channel: {$ref: '#/channels/query.device.list'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.device.ledger'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.allocation.why:
    action: receive
    channel: {$ref: '#/channels/query.allocation.why'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.allocation.explanation'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.ports.list:
    action: receive
    channel: {$ref: '#/channels/query.ports.list'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.ports.view'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.node.list:
    action: receive
    channel: {$ref: '#/channels/query.node.list'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.node.views'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.output.read:
    action: receive
    channel: {$ref: '#/channels/query.output.read'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.output.chunks'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.input.write:
    action: receive
    channel: {$ref: '#/channels/query.input.write'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.input.written'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.connection.open:
    action: receive
    channel: {$ref: '#/channels/query.connection.open'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.connection.opened'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.connection.read:
    action: receive
    channel: {$ref: '#/channels/query.connection.read'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.connection.piece'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.connection.write:
    action: receive
    channel: {$ref: '#/channels/query.connection.write'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.connection.sent'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.connection.close:
    action: receive
    channel: {$ref: '#/channels/query.connection.close'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.connection.closed'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.cluster.get:
    action: receive
    channel: {$ref: '#/channels/query.cluster.get'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.cluster.view'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.driver.status:
    action: receive
    channel: {$ref: '#/channels/query.driver.status'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.service.status'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.scheduler.status:
    action: receive
    channel: {$ref: '#/channels/query.scheduler.status'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.service.status'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.allocator.status:
    action: receive
    channel: {$ref: '#/channels/query.allocator.status'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.service.status'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.manager.status:
    action: receive
    channel: {$ref: '#/channels/query.manager.status'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.service.status'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.token.issue:
    action: receive
    channel: {$ref: '#/channels/query.token.issue'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.token.issued'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.token.revoke:
    action: receive
    channel: {$ref: '#/channels/query.token.revoke'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.token.views'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.token.list:
    action: receive
    channel: {$ref: '#/channels/query.token.list'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.token.views'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.quota.list:
    action: receive
    channel: {$ref: '#/channels/query.quota.list'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.quota.views'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.config.list:
    action: receive
    channel: {$ref: '#/channels/query.config.list'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.config.view'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.usage.get:
    action: receive
    channel: {$ref: '#/channels/query.usage.get'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.usage.report'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.usage.idle:
    action: receive
    channel: {$ref: '#/channels/query.usage.idle'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.usage.idle_gpus'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  query.supply.demand:
    action: receive
    channel: {$ref: '#/channels/query.supply.demand'}
    reply:
      channel: {$ref: '#/channels/replies'}
      messages:
      - {$ref: '#/channels/replies/messages/reply.supply.demanded'}
      - {$ref: '#/channels/replies/messages/reply.command.rejected'}
  event.job.accepted:
    action: send
    channel: {$ref: '#/channels/event.job.accepted'}
  event.job.resolved:
    action: send
    channel: {$ref: '#/channels/event.job.resolved'}
  event.job.started:
    action: send
    channel: {$ref: '#/channels/event.job.started'}
  event.job.retrying:
    action: send
    channel: {$ref: '#/channels/event.job.retrying'}
  event.job.cancelling:
    action: send
    channel: {$ref: '#/channels/event.job.cancelling'}
  event.job.succeeded:
    action: send
    channel: {$ref: '#/channels/event.job.succeeded'}
  event.job.failed:
    action: send
    channel: {$ref: '#/channels/event.job.failed'}
  event.job.cancelled:
    action: send
    channel: {$ref: '#/channels/event.job.cancelled'}
  event.job.forgotten:
    action: send
    channel: {$ref: '#/channels/event.job.forgotten'}
  event.job.updated:
    action: send
    channel: {$ref: '#/channels/event.job.updated'}
  event.job.held:
    action: send
    channel: {$ref: '#/channels/event.job.held'}
  event.job.released:
    action: send
    channel: {$ref: '#/channels/event.job.released'}
  event.job.requeuing:
    action: send
    channel: {$ref: '#/channels/event.job.requeuing'}
  event.job.signalled:
    action: send
    channel: {$ref: '#/channels/event.job.signalled'}
  event.job.task_cancelled:
    action: send
    channel: {$ref: '#/channels/event.job.task_cancelled'}
  event.process.accepted:
    action: send
    channel: {$ref: '#/channels/event.process.accepted'}
  event.process.stopping:
    action: send
    channel: {$ref: '#/channels/event.process.stopping'}
  event.process.stopped:
    action: send
    channel: {$ref: '#/channels/event.process.stopped'}
  event.process.cleared:
    action: send
    channel: {$ref: '#/channels/event.process.cleared'}
  event.process.lost:
    action: send
    channel: {$ref: '#/channels/event.process.lost'}
  event.process.started:
    action: send
    channel: {$ref: '#/channels/event.process.started'}
  event.process.exited:
    action: send
    channel: {$ref: '#/channels/event.process.exited'}
  event.process.stuck:
    action: send
    channel: {$ref: '#/channels/event.process.stuck'}
  event.process.adjusted:
    action: send
    channel: {$ref: '#/channels/event.process.adjusted'}
  event.process.quiet:
    action: send
    channel: {$ref: '#/channels/event.process.quiet'}
  event.process.inspected:
    action: send
    channel: {$ref: '#/channels/event.process.inspected'}
  event.process.noted:
    action: send
    channel: {$ref: '#/channels/event.process.noted'}
  event.allocation.updated:
    action: send
    channel: {$ref: '#/channels/event.allocation.updated'}
  event.allocation.granted:
    action: send
    channel: {$ref: '#/channels/event.allocation.granted'}
  event.allocation.waiting:
    action: send
    channel: {$ref: '#/channels/event.allocation.waiting'}
  event.allocation.preempted:
    action: send
    channel: {$ref: '#/channels/event.allocation.preempted'}
  event.allocation.resizing:
    action: send
    channel: {$ref: '#/channels/event.allocation.resizing'}
  event.allocation.released:
    action: send
    channel: {$ref: '#/channels/event.allocation.released'}
  event.pool.created:
    action: send
    channel: {$ref: '#/channels/event.pool.created'}
  event.pool.destroyed:
    action: send
    channel: {$ref: '#/channels/event.pool.destroyed'}
  event.partitions.assigned:
    action: send
    channel: {$ref: '#/channels/event.partitions.assigned'}
  event.cluster.resolved:
    action: send
    channel: {$ref: '#/channels/event.cluster.resolved'}
  event.ports.reserved:
    action: send
    channel: {$ref: '#/channels/event.ports.reserved'}
  event.ports.probed:
    action: send
    channel: {$ref: '#/channels/event.ports.probed'}
  event.ports.acquired:
    action: send
    channel: {$ref: '#/channels/event.ports.acquired'}
  event.ports.released:
    action: send
    channel: {$ref: '#/channels/event.ports.released'}
  event.node.joined:
    action: send
    channel: {$ref: '#/channels/event.node.joined'}
  event.node.left:
    action: send
    channel: {$ref: '#/channels/event.node.left'}
  event.node.ending:
    action: send
    channel: {$ref: '#/channels/event.node.ending'}
  event.node.ready:
    action: send
    channel: {$ref: '#/channels/event.node.ready'}
  event.node.lost:
    action: send
    channel: {$ref: '#/channels/event.node.lost'}
  event.node.stopping:
    action: send
    channel: {$ref: '#/channels/event.node.stopping'}
  event.node.removed:
    action: send
    channel: {$ref: '#/channels/event.node.removed'}
  event.node.suspected:
    action: send
    channel: {$ref: '#/channels/event.node.suspected'}
  event.node.drained:
    action: send
    channel: {$ref: '#/channels/event.node.drained'}
  event.node.resumed:
    action: send
    channel: {$ref: '#/channels/event.node.resumed'}
  event.command.rejected:
    action: send
    channel: {$ref: '#/channels/event.command.rejected'}
  event.service.started:
    action: send
    channel: {$ref: '#/channels/event.service.started'}
  event.quota.changed:
    action: send
    channel: {$ref: '#/channels/event.quota.changed'}
  event.quota.cleared:
    action: send
    channel: {$ref: '#/channels/event.quota.cleared'}
  event.config.changed:
    action: send
    channel: {$ref: '#/channels/event.config.changed'}
  event.gpu.measured:
    action: send
    channel: {$ref: '#/channels/event.gpu.measured'}
  event.gpu.idle:
    action: send
    channel: {$ref: '#/channels/event.gpu.idle'}
  event.supply.reported:
    action: send
    channel: {$ref: '#/channels/event.supply.reported'}
components:
  messages:
    command.job.submit:
      description: Run a command as one process, or as a gang that starts, fails and retries together.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: job.submit}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/SubmitJob'}
        additionalProperties: false
    command.job.cancel:
      description: Stop a job, or take it out of the queue.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: job.cancel}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/CancelJob'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.job.rerun:
      description: Submit an ended job again, as a new one. Of an array, the tasks that did not succeed.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: job.rerun}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/RerunJob'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.job.update:
      description: Change some options of a job that has not ended.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: job.update}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/UpdateJob'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.job.hold:
      description: Start nothing more of a job until it is released. What runs carries on.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: job.hold}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/HoldJob'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.job.release:
      description: Let a held job queue, with the age that it had.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: job.release}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ReleaseJob'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.job.requeue:
      description: Stop a running attempt with its grace, and queue another. It spends no retry.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: job.requeue}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/RequeueJob'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.job.signal:
      description: Send a signal, once, to the program of each of a job's running processes.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: job.signal}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/SignalJob'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.process.start:
      description: Start every process, or none if one of the nodes is not there.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: process.start}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/StartProcesses'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.process.stop:
      description: Send the stop signal, then SIGKILL after the grace. Answered once all have ended.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: process.stop}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/StopProcesses'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.process.clear:
      description: Forget ended processes. If one still runs, nothing is cleared.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: process.clear}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ClearProcesses'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.process.adjust:
      description: Signal processes, or give them another time limit. Those that have ended are skipped.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: process.adjust}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/AdjustProcesses'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.allocation.request:
      description: Ask for `count` slots, all or none.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: allocation.request}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/RequestAllocation'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.allocation.release:
      description: Give back a granted allocation, or withdraw a waiting one.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: allocation.release}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ReleaseAllocation'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.allocation.update:
      description: Give a job's allocations the fields that are not null. Only the job driver sends it.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: allocation.update}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/UpdateAllocations'}
        additionalProperties: false
    command.pool.create:
      description: Name a range of `count` ports from `first`, which every host has once.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: pool.create}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/CreatePool'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.pool.destroy:
      description: Forget a pool that has no leases.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: pool.destroy}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/DestroyPool'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.cluster.resolve:
      description: Lease a port for a worker on each node that owns part of a data set, and one for a
        chief.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: cluster.resolve}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ResolveCluster'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.ports.acquire:
      description: Lease so many ports on each node, all or none. Each is bind-tested on its node.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: ports.acquire}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/AcquirePorts'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.ports.release:
      description: End a lease. Releasing one that does not exist does nothing.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: ports.release}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ReleasePorts'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.node.drain:
      description: Give a node no new work. What runs there carries on.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: node.drain}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/DrainNode'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.node.resume:
      description: End a node's drain or suspension, and lift the quarantine of its devices.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: node.resume}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ResumeNode'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.node.stop:
      description: Tell a node to shut down. It must be drained, with nothing allocated.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: node.stop}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/StopNode'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.node.remove:
      description: Forget a node that is gone, and its drain. If it comes back, it joins as a new one.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: node.remove}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/RemoveNode'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.quota.set:
      description: Set some fields of a quota. The others stay as they are.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: quota.set}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/SetQuota'}
        additionalProperties: false
    command.quota.clear:
      description: Remove a quota.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: quota.clear}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ClearQuota'}
        additionalProperties: false
    command.config.set:
      description: Change one setting.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: config.set}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/SetConfig'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    command.supply.report:
      description: Say for 20 seconds which nodes can be had. Meanwhile nobody else may report these
        kinds.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: supply.report}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ReportSupply'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    driver:
      description: A command of the job driver to another service. Only services may publish it.
      contentType: application/json
      payload:
        oneOf:
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: job.submit}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/SubmitJob'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: job.cancel}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/CancelJob'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: job.rerun}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/RerunJob'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: job.update}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/UpdateJob'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: job.hold}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/HoldJob'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: job.release}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/ReleaseJob'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: job.requeue}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/RequeueJob'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: job.signal}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/SignalJob'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: process.start}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/StartProcesses'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: process.stop}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/StopProcesses'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: process.clear}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/ClearProcesses'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: process.adjust}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/AdjustProcesses'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: allocation.request}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/RequestAllocation'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: allocation.release}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/ReleaseAllocation'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: allocation.update}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/UpdateAllocations'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: pool.create}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/CreatePool'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: pool.destroy}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/DestroyPool'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: cluster.resolve}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/ResolveCluster'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: ports.acquire}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/AcquirePorts'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: ports.release}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/ReleasePorts'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: node.drain}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/DrainNode'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: node.resume}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/ResumeNode'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: node.stop}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/StopNode'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: node.remove}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/RemoveNode'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: quota.set}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/SetQuota'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: quota.clear}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/ClearQuota'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: config.set}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/SetConfig'}
            causationid: {type: string}
        - type: object
          required: [type, id, source, subject, epoch, data]
          properties:
            type: {type: string, const: supply.report}
            id: {type: string}
            source: {type: string}
            subject: {type: string}
            epoch: {type: string}
            data: {$ref: '#/components/schemas/ReportSupply'}
            causationid: {type: string}
    query.job.get:
      description: 'Ask for a job, with the processes of its latest attempt or of `attempt`.


        With `wait`, the answer is held for up to that many seconds: until the job''s revision exceeds

        `after`, or without `after` until the job has ended.'
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: job.get}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/GetJob'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.job.tasks:
      description: 'Ask for a page of an array''s tasks so far: all by number, or the `failed` as they
        failed.'
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: job.tasks}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ListTasks'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.job.list:
      description: 'Ask for the newest `limit` matching jobs, oldest first.


        A reply holds at most 8 MiB. To page back, ask again with `before` set to the first job.'
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: job.list}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ListJobs'}
        additionalProperties: false
    query.process.ping:
      description: Ask how processes stand.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: process.ping}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/PingProcesses'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.device.list:
      description: Ask for the ledger.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: device.list}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ListDevices'}
        additionalProperties: false
    query.allocation.why:
      description: Ask why a job, or an outside caller's allocation, waits.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: allocation.why}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ExplainWait'}
        additionalProperties: false
    query.ports.list:
      description: Ask who holds which ports.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: ports.list}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ListPorts'}
        additionalProperties: false
    query.node.list:
      description: Ask for every known node.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: node.list}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ListNodes'}
        additionalProperties: false
    query.output.read:
      description: 'Ask for one chunk per cursor, together at most `limit` bytes, shared fairly.


        While no cursor has data and none has reached its final end, the node waits up to `wait`.

        A process with a terminal or an output file has only `stdout`; its `stderr` is empty.'
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: output.read}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ReadOutput'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.input.write:
      description: 'Give an attached process the input that starts at byte `offset`.


        Bytes that it already has are skipped, so repeating is harmless. The node takes what it can

        within `wait`, and `eof` counts once all is taken. `window` is a terminal''s rows and columns.'
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: input.write}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/WriteInput'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.connection.open:
      description: 'Connect to a port on which the job of `process` listens, waiting up to `wait` for
        that.


        Repeating it is harmless. A port on which only others listen is refused with `in_use`.'
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: connection.open}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/OpenConnection'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.connection.read:
      description: Ask for what the server sent from byte `offset`. The node forgets all that is before
        it.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: connection.read}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/ReadConnection'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.connection.write:
      description: 'Send the server the bytes that start at `offset`. Those that it already has are skipped.


        The node takes what it can within `wait`. Once all is taken, `eof` ends this direction.'
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: connection.write}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/WriteConnection'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.connection.close:
      description: Let go of a connection. Unless it was sent its `eof`, the server sees it reset.
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: connection.close}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/CloseConnection'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.cluster.get:
      description: Ask for the key that seals environments, and for the services' version.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: cluster.get}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/GetCluster'}
        additionalProperties: false
    query.driver.status:
      description: Ask how far the job driver has come.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: driver.status}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/GetDriverStatus'}
        additionalProperties: false
    query.scheduler.status:
      description: Ask how far the device scheduler has come.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: scheduler.status}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/GetSchedulerStatus'}
        additionalProperties: false
    query.allocator.status:
      description: Ask how far the port allocator has come.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: allocator.status}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/GetAllocatorStatus'}
        additionalProperties: false
    query.manager.status:
      description: Ask how far the process manager has come.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: manager.status}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/GetManagerStatus'}
        additionalProperties: false
    query.token.issue:
      description: 'Ask for a token, or for the one of that user, role and name again.


        The name `local` is for a node that vouches for a Unix user. With the role `node`, `user` is
        the

        node''s name, and `secret` is the password that the node has chosen.'
      contentType: application/json
      payload:
        type: object
        required: [type, id, data]
        properties:
          type: {type: string, const: token.issue}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          data: {$ref: '#/components/schemas/IssueToken'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
        additionalProperties: false
    query.token.revoke:
      description: Revoke the tokens with this name, this user, or both, and close their connections.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: token.revoke}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/RevokeToken'}
        additionalProperties: false
    query.token.list:
      description: Ask for one's own tokens. An admin gets everyone's.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: token.list}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ListTokens'}
        additionalProperties: false
    query.quota.list:
      description: Ask for every quota.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: quota.list}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ListQuotas'}
        additionalProperties: false
    query.config.list:
      description: Ask for the settings.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: config.list}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ListConfig'}
        additionalProperties: false
    query.usage.get:
      description: Ask what was held from `since` up to `until`, by `user`, `group`, `node` or `label:KEY`.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: usage.get}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/GetUsage'}
        additionalProperties: false
    query.usage.idle:
      description: Ask which held GPUs are idle now. One with no recent reading is not among them.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: usage.idle}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/ListIdleGpus'}
        additionalProperties: false
    query.supply.demand:
      description: Ask which of these nodes the scheduler would use, in the queue's order and within
        quotas.
      contentType: application/json
      payload:
        type: object
        required: [type, id]
        properties:
          type: {type: string, const: supply.demand}
          id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          reply_to:
            type: [string, 'null']
            description: An MQTT topic for the answer.
          data: {$ref: '#/components/schemas/GetDemand'}
        additionalProperties: false
    event.job.accepted:
      description: The job is in the log. The ids of all that it will hold begin with `nonce`.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.accepted}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobAccepted'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.resolved:
      description: Which node owns which partitions in this attempt, and the folder where each has them.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.resolved}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobResolved'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.started:
      description: Every process of an attempt has started.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.started}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobStarted'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.retrying:
      description: The attempt before `attempt` failed or was pre-empted. `attempt` queues after `delay`.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.retrying}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobRetrying'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.cancelling:
      description: The job will end as cancelled, once its processes have stopped.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.cancelling}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobCancelling'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.succeeded:
      description: The job's processes exited with 0.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.succeeded}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobSucceeded'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.failed:
      description: The job failed, and will not be tried again.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.failed}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobFailed'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.cancelled:
      description: The job was cancelled, and its processes have ended.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.cancelled}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobCancelled'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.forgotten:
      description: An old job left the services' memory. Its story remains in the log.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.forgotten}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobForgotten'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.updated:
      description: The job has this `name`, and each of the other options that is not null.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.updated}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobUpdated'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.held:
      description: Nothing more of the job starts.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.held}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobHeld'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.released:
      description: The job may start.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.released}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobReleased'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.requeuing:
      description: The attempt will be followed by another, however its processes end.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.requeuing}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobRequeuing'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.signalled:
      description: These processes, by node, are to get the signal with this number.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.signalled}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/JobSignalled'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.job.task_cancelled:
      description: One task of an array is stopped if it runs, and does not start again.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: job.task_cancelled}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/TaskCancelled'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.accepted:
      description: The processes' ids by node, in the order asked.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.accepted}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesAccepted'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.stopping:
      description: The nodes are being told to stop these. `request` is the command that awaits their
        end.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.stopping}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesStopping'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.stopped:
      description: Every process of a `process.stop` has ended.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.stopped}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesStopped'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.cleared:
      description: The last statuses of processes that are now forgotten.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.cleared}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesCleared'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.lost:
      description: These processes' node is gone, so their end is unknown.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.lost}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesLost'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.started:
      description: A node's news of starts. One event never spans jobs.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.started}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesStarted'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.exited:
      description: A node's news of ends. One event never spans jobs.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.exited}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesExited'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.stuck:
      description: A process's tree has outlived SIGKILL. Repeated with each report, until its exit.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.stuck}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessStuck'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.adjusted:
      description: Each node is told once its process has started, and again whenever it reconnects.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.adjusted}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesAdjusted'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.quiet:
      description: A node's news of processes that have fallen quiet, or are active again.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.quiet}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesQuiet'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.inspected:
      description: A node's answer to `process.inspect`. It has `samples` if the processes are all quiet.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.inspected}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessesInspected'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.process.noted:
      description: A process's latest word on `topic`. It replaces the job's earlier notes on that topic.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: process.noted}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ProcessNoted'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.allocation.updated:
      description: All allocations of the job that is its subject have the fields that are not null.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: allocation.updated}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/AllocationsUpdated'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.allocation.granted:
      description: Every slot is held until it is released. Slots on one node are consecutive.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: allocation.granted}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/AllocationGranted'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.allocation.waiting:
      description: 'The request is queued: `no_fit` if no present nodes could hold it, `quota`, or `busy`.'
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: allocation.waiting}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/AllocationWaiting'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.allocation.preempted:
      description: Its job must stop what runs there, with its grace, and release it for `claimant`.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: allocation.preempted}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/AllocationPreempted'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.allocation.resizing:
      description: Its job must stop what runs there, with its grace, and ask for another in its place.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: allocation.resizing}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/AllocationResizing'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.allocation.released:
      description: The allocation is gone. `reason` is set if it was revoked.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: allocation.released}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/AllocationReleased'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.pool.created:
      description: The pool can be leased from.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: pool.created}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/PoolCreated'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.pool.destroyed:
      description: The pool is gone.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: pool.destroyed}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/PoolDestroyed'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.partitions.assigned:
      description: Who owns what for the `cluster.resolve` with the ticket `request`. Its ports come
        next.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: partitions.assigned}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/PartitionsAssigned'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.cluster.resolved:
      description: '`host:port` by role, held until the lease is released. Workers are in `partitions`''
        order.'
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: cluster.resolved}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ClusterResolved'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.ports.reserved:
      description: Candidates are held for the command `request` while their nodes test them.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: ports.reserved}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/PortsReserved'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.ports.probed:
      description: 'A node''s test of one round''s candidates: `busy` are those that it could not bind.'
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: ports.probed}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/PortsProbed'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.ports.acquired:
      description: The lease holds these ports until it is released.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: ports.acquired}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/PortsAcquired'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.ports.released:
      description: The lease is gone. `reason` is set if nobody asked for that.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: ports.released}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/PortsReleased'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.joined:
      description: A node's report of all that it has, sent on each connection and when asked.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.joined}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeJoined'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.left:
      description: A node stopped its processes and shut down.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.left}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeLeft'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.ending:
      description: By its report `join`, the node ends so many `seconds` after this event.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.ending}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeEnding'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.ready:
      description: The node runs nothing unaccounted for. Follows each report `join` that lists processes.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.ready}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeReady'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.lost:
      description: The node fell silent after the report `join`. It says nothing of a later report.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.lost}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeLost'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.stopping:
      description: The node is told, once, to shut down. If it hears that, `node.left` follows.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.stopping}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeStopping'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.removed:
      description: The node is forgotten, unless it has reported again since the report `join`.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.removed}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeRemoved'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.suspected:
      description: Jobs fail there at once that succeed elsewhere. The scheduler may suspend it for a
        while.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.suspected}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeSuspected'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.drained:
      description: 'The node gets no new work: until it is resumed, or for `seconds` if covey suspended
        it.'
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.drained}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeDrained'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.node.resumed:
      description: The node gets work again.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: node.resumed}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/NodeResumed'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.command.rejected:
      description: A command or a query was refused, and had no effect.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: command.rejected}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/CommandRejected'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.service.started:
      description: An instance took over. What its predecessor writes after this marker does not count.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: service.started}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ServiceStarted'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.quota.changed:
      description: A quota as it now stands.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: quota.changed}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/QuotaChanged'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.quota.cleared:
      description: The quota is gone.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: quota.cleared}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/QuotaCleared'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.config.changed:
      description: All the settings as they now stand.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: config.changed}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/ConfigChanged'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.gpu.measured:
      description: 'The readings of held GPUs over the last `seconds`: by `user`, `node` or label, and
        name.'
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: gpu.measured}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/GpusMeasured'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.gpu.idle:
      description: An allocation's GPUs that have had no load for `seconds`, by node. Empty once all
        have.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: gpu.idle}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/GpusIdle'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    event.supply.reported:
      description: These offers replace the provisioner's earlier ones.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string, const: supply.reported}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {$ref: '#/components/schemas/SupplyReported'}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    answer:
      description: The event that answers a command.
      contentType: application/cloudevents+json
      payload:
        type: object
        required: [specversion, type, id, source, subject, time, data]
        properties:
          specversion: {type: string, const: '1.0'}
          type: {type: string}
          id: {type: string, description: The same each time that this event is delivered.}
          source: {type: string, description: '`/covey/SERVICE` or `/covey/node/NAME`.'}
          subject: {type: string, description: The last word of the routing key.}
          time: {type: string, format: date-time}
          data: {type: object}
          causationid: {type: string, description: The id of the command or event that led to this one.}
          authid: {type: string, description: 'On an answer: the user who sent the command, if users
              are verified.'}
          epoch: {type: string, description: The instance of the service that wrote it.}
          sequence: {type: integer, description: Its number among that instance's messages.}
          echoed: {type: integer, description: How many of that instance's messages it had read back
              by then.}
          skew: {type: integer, description: Seconds by which the clock of limits and pauses is ahead
              of `time`.}
          ticket: {type: string, description: 'Set only on a command''s answer: a digest of that command.'}
    reply.command.rejected:
      description: A query was refused.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: command.rejected}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/CommandRejected'}
    reply.job.view:
      description: The answer to `job.get`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: job.view}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/JobView'}
    reply.task.views:
      description: The answer to `job.tasks`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: task.views}
          causationid: {type: string, description: The query's id.}
          data:
            type: array
            items: {$ref: '#/components/schemas/ProcessView'}
    reply.job.views:
      description: The answer to `job.list`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: job.views}
          causationid: {type: string, description: The query's id.}
          data:
            type: array
            items: {$ref: '#/components/schemas/JobView'}
    reply.process.status:
      description: The answer to `process.ping`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: process.status}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Statuses'}
    reply.device.ledger:
      description: The answer to `device.list`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: device.ledger}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Ledger'}
    reply.allocation.explanation:
      description: The answer to `allocation.why`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: allocation.explanation}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Explanation'}
    reply.ports.view:
      description: The answer to `ports.list`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: ports.view}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/PortsView'}
    reply.node.views:
      description: The answer to `node.list`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: node.views}
          causationid: {type: string, description: The query's id.}
          data:
            type: array
            items: {$ref: '#/components/schemas/NodeView'}
    reply.output.chunks:
      description: The answer to `output.read`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: output.chunks}
          causationid: {type: string, description: The query's id.}
          data:
            type: array
            items: {$ref: '#/components/schemas/Chunk'}
    reply.input.written:
      description: The answer to `input.write`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: input.written}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Written'}
    reply.connection.opened:
      description: The answer to `connection.open`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: connection.opened}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Opened'}
    reply.connection.piece:
      description: The answer to `connection.read`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: connection.piece}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Piece'}
    reply.connection.sent:
      description: The answer to `connection.write`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: connection.sent}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Sent'}
    reply.connection.closed:
      description: The answer to `connection.close`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: connection.closed}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Closed'}
    reply.cluster.view:
      description: The answer to `cluster.get`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: cluster.view}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/ClusterView'}
    reply.service.status:
      description: The answer to `manager.status`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: service.status}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/ServiceStatus'}
    reply.token.issued:
      description: The answer to `token.issue`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: token.issued}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/IssuedToken'}
    reply.token.views:
      description: The answer to `token.list`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: token.views}
          causationid: {type: string, description: The query's id.}
          data:
            type: array
            items: {$ref: '#/components/schemas/TokenView'}
    reply.quota.views:
      description: The answer to `quota.list`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: quota.views}
          causationid: {type: string, description: The query's id.}
          data:
            type: array
            items: {$ref: '#/components/schemas/QuotaView'}
    reply.config.view:
      description: The answer to `config.list`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: config.view}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Config'}
    reply.usage.report:
      description: The answer to `usage.get`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: usage.report}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/UsageReport'}
    reply.usage.idle_gpus:
      description: The answer to `usage.idle`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: usage.idle_gpus}
          causationid: {type: string, description: The query's id.}
          data:
            type: array
            items: {$ref: '#/components/schemas/IdleGpu'}
    reply.supply.demanded:
      description: The answer to `supply.demand`.
      contentType: application/json
      payload:
        type: object
        required: [type, causationid, data]
        properties:
          type: {type: string, const: supply.demanded}
          causationid: {type: string, description: The query's id.}
          data: {$ref: '#/components/schemas/Demand'}
  schemas:
    SubmitJob:
      title: SubmitJob
      description: Run a command as one process, or as a gang that starts, fails and retries together.
      type: object
      properties:
        command:
          type: array
          items: {type: string, pattern: '^[^\x00]*$'}
          default: []
          description: Required, unless every role has its own.
        job:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
        name:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
        user:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
        labels:
          type: object
          propertyNames: {maxLength: 1024}
          additionalProperties: {type: string, maxLength: 1024}
          maxProperties: 64
          default: {}
        replicas:
          anyOf:
          - {type: integer, minimum: 1, maximum: 8192}
          - {type: 'null'}
          default: null
          description: When set, even to 1, the default framework is `torch`.
        resources:
          default: {}
          allOf:
          - {$ref: '#/components/schemas/Resources'}
        per_node:
          anyOf:
          - {type: integer, minimum: 1, maximum: 8192}
          - {type: 'null'}
          default: null
        nodes:
          type: array
          items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          default: []
        racks:
          type: array
          items: {type: string, maxLength: 1024}
          default: []
        strict: {type: boolean, default: false}
        runtime:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
        topology:
          enum: [pack, spread]
          default: pack
        priority: {type: integer, minimum: -1000000, maximum: 1000000, default: 0}
        after:
          type: array
          items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          default: []
        roles:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties: {$ref: '#/components/schemas/covey_schemas.jobs.Role'}
          maxProperties: 64
          default: {}
          description: In the order of their ranks, in place of `replicas` and `per_node`.
        success:
          type: array
          items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          default: []
          description: 'The roles that decide: once they have exited with 0, the others are stopped.'
        near:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: A data set. Each node that owns part of it gets one process of `near_role`.
        near_role: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)', default: worker}
        array:
          anyOf:
          - {type: string, minLength: 1}
          - {type: 'null'}
          default: null
          description: Task numbers such as `0-99,120`. Each task, of `replicas` processes, retries alone.
        lines:
          type: array
          items: {type: string, maxLength: 30000, pattern: '^[^\x00]*$'}
          default: []
          description: One task for each, numbered from 0. With `array`, only the tasks that it names.
        max_parallel:
          anyOf:
          - {type: integer, minimum: 1}
          - {type: 'null'}
          default: null
        max_failures:
          anyOf:
          - {type: integer, minimum: 1}
          - {type: 'null'}
          default: null
          description: The array stops once so many tasks have failed for good.
        framework:
          anyOf:
          - enum: [jax, mpi, none, tensorflow, torch]
          - {type: 'null'}
          default: null
        ports: {type: integer, minimum: 0, maximum: 64, default: 0, description: Ports leased for each
            process.}
        retries: {type: integer, minimum: 0, maximum: 10000, default: 0}
        fatal_codes:
          type: array
          items: {type: integer, minimum: 1, maximum: 255}
          default: []
          description: Exit codes after which the job is not tried again.
        node_retries: {type: integer, minimum: 0, maximum: 10000, default: 3, description: Lost nodes
            that the job survives without spending `retries`.}
        time_limit:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
          description: For each attempt, from its start.
        stop_signal:
          anyOf:
          - {type: string}
          - {type: integer}
          default: TERM
        grace:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          default: 10
        env:
          type: object
          propertyNames: {pattern: '^[^=\x00]+$'}
          additionalProperties: {type: string, pattern: '^[^\x00]*$'}
          default: {}
          description: Added to the environment. It is logged as written, so covey's clients use `sealed_env`.
        sealed_env:
          anyOf:
          - {type: string, contentEncoding: base64}
          - {type: 'null'}
          default: null
        bundle:
          anyOf:
          - {$ref: '#/components/schemas/Bundle'}
          - {type: 'null'}
          default: null
        cwd:
          anyOf:
          - {type: string, pattern: '^[^\x00]*$'}
          - {type: 'null'}
          default: null
        output:
          anyOf:
          - {type: string, pattern: '^[^\x00]*$'}
          - {type: 'null'}
          default: null
          description: A file for the output. `{job}`, `{attempt}`, `{rank}` and `{task}` are filled
            in.
        attach:
          anyOf:
          - enum: [pipe, pty]
          - {type: 'null'}
          default: null
          description: Keeps the standard input of rank 0 open.
        signal_all: {type: boolean, default: false, description: 'The stop signal goes to a process''s
            whole tree at once, and not to its program first.'}
        preemptible: {type: boolean, default: false, description: 'It may be stopped, with its grace,
            for another job, and then queues again.'}
        parent:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: The job that submits it. One that has ended, is unknown or is another user's is
            ignored.
        hold: {type: boolean, default: false, description: It does not queue until `job.release`.}
        after_any:
          type: array
          items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          default: []
          description: Jobs that must have ended first, in any way.
        after_failure:
          type: array
          items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          default: []
          description: Jobs that must have failed first.
        warn:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: '`SIGNAL@TIME`: a signal for its programs, so long before the time limit.'
        time_retries: {type: integer, minimum: 0, maximum: 10000, default: 0, description: 'Time limits
            that it survives, without spending `retries`.'}
        keep_up: {type: boolean, default: false, description: 'It starts again whenever it ends, until
            it is cancelled.'}
        image:
          anyOf:
          - {type: string, maxLength: 4096, minLength: 1, pattern: '^[^\x00]*$'}
          - {type: 'null'}
          default: null
          description: A container image to run in.
        solo: {type: boolean, default: false, description: 'Only rank 0 runs the command, and decides.
            The other slots are held for processes beside.'}
        task_ids: {type: boolean, default: false, description: 'Its tasks take the job numbers after
            its own, as COVEY_TASK_ID. No job gets those.'}
        min_replicas:
          anyOf:
          - {type: integer, minimum: 1, maximum: 8192}
          - {type: 'null'}
          default: null
          description: It runs with from so many processes up to `replicas`, or with roles to the last
            role's.
        stall:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
          description: An attempt or task that shows no progress for so long is stopped, and has failed.
      required: []
      additionalProperties: false
    Resources:
      title: Resources
      description: The needs of one process. `gpus` below 1, or `gpu_memory` alone, is part of one GPU.
      type: object
      properties:
        cpus: {type: number, minimum: 0.001, maximum: 1000000, default: 1}
        memory:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
        gpus: {type: number, minimum: 0, maximum: 1000000, default: 0}
        gpu_memory:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
        gpu_models:
          type: array
          items: {type: string, maxLength: 1024}
          maxItems: 64
          default: []
        devices:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties: {type: integer, minimum: 0, maximum: 1000000}
          maxProperties: 64
          default: {}
      required: []
      additionalProperties: false
    covey_schemas.jobs.Role:
      title: Role
      description: Some of a job's processes. A command or resources that it leaves out are the job's.
      type: object
      properties:
        command:
          anyOf:
          - type: array
            items: {type: string, pattern: '^[^\x00]*$'}
            minItems: 1
          - {type: 'null'}
          default: null
        replicas:
          anyOf:
          - {type: integer, minimum: 1, maximum: 8192}
          - {type: 'null'}
          default: null
        resources:
          anyOf:
          - {$ref: '#/components/schemas/Resources'}
          - {type: 'null'}
          default: null
        per_node:
          anyOf:
          - {type: integer, minimum: 1, maximum: 8192}
          - {type: 'null'}
          default: null
      required: []
      additionalProperties: false
    Bundle:
      title: Bundle
      description: An archive of code in the broker, by its SHA-256. A process's `cwd` is relative to
        it.
      type: object
      properties:
        sha256: {type: string, pattern: '^[0-9a-f]{64}$(?!\n)'}
        size: {type: integer, minimum: 1}
      required: [sha256, size]
      additionalProperties: false
    CancelJob:
      title: CancelJob
      description: Stop a job, or take it out of the queue.
      type: object
      properties:
        job: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        task:
          anyOf:
          - {type: integer, minimum: 0}
          - {type: 'null'}
          default: null
          description: Only this task of an array.
      required: [job]
      additionalProperties: false
    RerunJob:
      title: RerunJob
      description: Submit an ended job again, as a new one. Of an array, the tasks that did not succeed.
      type: object
      properties:
        job: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        spec:
          anyOf:
          - {$ref: '#/components/schemas/SubmitJob'}
          - {type: 'null'}
          default: null
          description: In place of the old one, whose environment, lines and bundle it gets if it has
            none.
        every_task: {type: boolean, default: false}
        instead:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          default: {}
          description: 'For some of the jobs that it depended on, the job to depend on now. Without this,
            it does

            not depend on those that have ended.'
      required: [job]
      additionalProperties: false
    UpdateJob:
      title: UpdateJob
      description: Change some options of a job that has not ended.
      type: object
      properties:
        job: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        time_limit:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
          description: With a leading `+`, it is added to the present one.
        priority:
          anyOf:
          - {type: integer, minimum: -1000000, maximum: 1000000}
          - {type: 'null'}
          default: null
        max_parallel:
          anyOf:
          - {type: integer, minimum: 1}
          - {type: 'null'}
          default: null
        name:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
      required: [job]
      additionalProperties: false
    HoldJob:
      title: HoldJob
      description: Start nothing more of a job until it is released. What runs carries on.
      type: object
      properties:
        job: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [job]
      additionalProperties: false
    ReleaseJob:
      title: ReleaseJob
      description: Let a held job queue, with the age that it had.
      type: object
      properties:
        job: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [job]
      additionalProperties: false
    RequeueJob:
      title: RequeueJob
      description: Stop a running attempt with its grace, and queue another. It spends no retry.
      type: object
      properties:
        job: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        task:
          anyOf:
          - {type: integer, minimum: 0}
          - {type: 'null'}
          default: null
          description: Only this task of an array, and not all that run.
      required: [job]
      additionalProperties: false
    SignalJob:
      title: SignalJob
      description: Send a signal, once, to the program of each of a job's running processes.
      type: object
      properties:
        job: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        signal:
          anyOf:
          - {type: string}
          - {type: integer}
        task:
          anyOf:
          - {type: integer, minimum: 0}
          - {type: 'null'}
          default: null
        rank:
          anyOf:
          - {type: integer, minimum: 0, exclusiveMaximum: 8192}
          - {type: 'null'}
          default: null
      required: [job, signal]
      additionalProperties: false
    StartProcesses:
      title: StartProcesses
      description: Start every process, or none if one of the nodes is not there.
      type: object
      properties:
        processes:
          type: array
          items: {$ref: '#/components/schemas/ProcessSpec'}
          maxItems: 8192
          minItems: 1
        sealed_env:
          anyOf:
          - {type: string, contentEncoding: base64}
          - {type: 'null'}
          default: null
          description: 'An environment sealed with the cluster''s key. It replaces the node''s own.


            For a process `beside` another, it is added to that one''s, unless it has `own_env`.'
        env:
          propertyNames: {pattern: '^[^=\x00]+$'}
          allOf:
          - additionalProperties: {pattern: '^[^\x00]*$'}
          type: object
          additionalProperties: {type: string}
          default: {}
          description: Added for every process, before the process's own `env`.
        bundle:
          anyOf:
          - {$ref: '#/components/schemas/Bundle'}
          - {type: 'null'}
          default: null
        allocation:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: A granted one, within which they run. They are stopped when it is released.
        owner:
          anyOf:
          - {$ref: '#/components/schemas/Owner'}
          - {type: 'null'}
          default: null
          description: The job driver's to set. Other processes are their sender's.
      required: [processes]
      additionalProperties: false
    ProcessSpec:
      title: ProcessSpec
      description: One process to run on `node`.
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        command:
          type: array
          items: {type: string, pattern: '^[^\x00]*$'}
          minItems: 1
        env:
          propertyNames: {pattern: '^[^=\x00]+$'}
          allOf:
          - additionalProperties: {pattern: '^[^\x00]*$'}
          type: object
          additionalProperties: {type: string}
          default: {}
        cwd:
          anyOf:
          - {type: string, pattern: '^[^\x00]*$'}
          - {type: 'null'}
          default: null
        stdin:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: Text for standard input, which then ends. Without it or `attach`, input is empty.
        attach:
          anyOf:
          - enum: [pipe, pty]
          - {type: 'null'}
          default: null
          description: Standard input stays open for `input.write`, as a pipe or as a terminal.
        memory:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
        stop_signal:
          anyOf:
          - {type: string}
          - {type: integer}
          default: TERM
        grace:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          default: 10
        output:
          anyOf:
          - {type: string, pattern: '^[^\x00]*$'}
          - {type: 'null'}
          default: null
          description: A file that both output streams are appended to, relative to `cwd`.
        defaults:
          propertyNames: {pattern: '^[^=\x00]+$'}
          allOf:
          - additionalProperties: {pattern: '^[^\x00]*$'}
          type: object
          additionalProperties: {type: string}
          default: {}
          description: Variables that are set only if the environment lacks them.
        time_limit:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
          description: From its start. The node then stops it, and its `cause` is `time_limit`.
        id:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: This and the fields below are the job driver's to set.
        ports:
          type: array
          items: {type: integer, minimum: 1, maximum: 65535}
          default: []
        devices:
          type: array
          items: {$ref: '#/components/schemas/Assigned'}
          default: []
          description: What the process holds.
        visible:
          anyOf:
          - type: array
            items: {$ref: '#/components/schemas/Assigned'}
          - {type: 'null'}
          default: null
          description: What it sees, in this order, if that is more than it holds.
        lane:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: Processes of one lane run one after another. Those behind a long one end as `stopped`.
        partitions:
          anyOf:
          - {$ref: '#/components/schemas/Selection'}
          - {type: 'null'}
          default: null
          description: Its part of a data set, where that is too long for COVEY_PARTITIONS in `env`.
        signal_all: {type: boolean, default: false, description: 'The stop signal goes to its whole tree
            at once, and not to its program first.'}
        warn:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: '`SIGNAL@TIME`: a signal for its program, so long before its `time_limit`.'
        image:
          anyOf:
          - {type: string, pattern: '^[^\x00]*$'}
          - {type: 'null'}
          default: null
          description: A container image to run in.
        beside:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: 'A job''s running process on `node`, whose user, environment, devices and fences
            this shares.


            Its `cwd` is relative to that process''s. It is stopped with it, and forgotten once it has
            ended.'
        own_env: {type: boolean, default: false, description: 'With `beside`: it takes only covey''s
            and the devices'' variables from that process.'}
        only_gpus:
          anyOf:
          - type: array
            items: {type: integer, minimum: 0}
          - {type: 'null'}
          default: null
          description: 'With `beside`: which of that process''s GPUs it sees, by their places from 0.'
        key_digest:
          anyOf:
          - {type: string, pattern: '^[0-9a-f]{64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: 'With `beside`: the SHA-256 of the `key` that `output.read` needs on a cluster
            of one user.'
        window:
          anyOf:
          - type: array
            minItems: 2
            maxItems: 2
            items:
            - {type: integer, minimum: 0, maximum: 65535}
            - {type: integer, minimum: 0, maximum: 65535}
          - {type: 'null'}
          default: null
          description: The first size of its terminal.
        stall:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
          description: Its node tells when it has shown no progress for so long. It is not stopped for
            that.
      required: [node, command]
      additionalProperties: false
    Assigned:
      title: Assigned
      description: One device, or the fraction `share` of it.
      type: object
      properties:
        type: {type: string}
        id: {type: string}
        share: {type: number, default: 1}
      required: [type, id]
    Selection:
      title: Selection
      description: Some of the `partitions` that a node reported of a data set.
      type: object
      properties:
        dataset: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        listing: {type: string, description: The `fingerprint` of all that it reported.}
        chosen: {type: string, contentEncoding: base64, description: 'A little-endian bitmap: bit N stands
            for the partition at position N.'}
      required: [dataset, listing, chosen]
      additionalProperties: false
    Owner:
      title: Owner
      description: The verified user that processes run as. `nonce` is their job's, or else their command's.
      type: object
      properties:
        user: {type: string, pattern: '^[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,63}$(?!\n)'}
        nonce: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        fences:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties: {$ref: '#/components/schemas/Fence'}
          default: {}
      required: [user, nonce]
      additionalProperties: false
    Fence:
      title: Fence
      description: All that one allocation holds on one node, for all its processes there. No other has
        `id`.
      type: object
      properties:
        id: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        cpus: {type: number}
        memory: {type: integer, default: 0, description: The MiB of the slots that ask for memory.}
        unsized_cpus: {type: number, default: 0, description: 'The cores of the other slots, which get
            those cores'' share of the node''s memory.'}
        devices:
          type: array
          items: {$ref: '#/components/schemas/Assigned'}
          default: []
      required: [id, cpus]
      additionalProperties: false
    StopProcesses:
      title: StopProcesses
      description: Send the stop signal, then SIGKILL after the grace. Answered once all have ended.
      type: object
      properties:
        processes:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties:
            type: array
            items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        clear: {type: boolean, default: false}
        reason:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
          default: null
        vacates:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: The job driver's note that these are all that run in this pre-empted allocation.
        alone: {type: boolean, default: false, description: 'The job driver''s note that these are some
            of an array''s, and the others carry on.'}
        hasty: {type: boolean, default: false, description: 'The job driver''s note that their peer has
            crashed, and that their gang can do without them.

            A silent node that runs nothing else is then lost sooner.'}
      required: [processes]
      additionalProperties: false
    Reason:
      title: Reason
      description: 'Why something waits or ended: a code for programs and a sentence for people.'
      type: object
      properties:
        code: {type: string}
        message: {type: string}
      required: [code, message]
    ClearProcesses:
      title: ClearProcesses
      description: Forget ended processes. If one still runs, nothing is cleared.
      type: object
      properties:
        processes:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties:
            type: array
            items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [processes]
      additionalProperties: false
    AdjustProcesses:
      title: AdjustProcesses
      description: Signal processes, or give them another time limit. Those that have ended are skipped.
      type: object
      properties:
        processes:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties:
            type: array
            items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        signal:
          anyOf:
          - {type: string}
          - {type: integer}
          - {type: 'null'}
          default: null
        time_limit:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
          description: From each one's start.
      required: [processes]
      additionalProperties: false
    RequestAllocation:
      title: RequestAllocation
      description: Ask for `count` slots, all or none.
      type: object
      properties:
        allocation: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        count: {type: integer, minimum: 1, maximum: 8192, default: 1}
        resources:
          default: {}
          allOf:
          - {$ref: '#/components/schemas/Resources'}
        per_node:
          anyOf:
          - {type: integer, minimum: 1, maximum: 8192}
          - {type: 'null'}
          default: null
        groups:
          type: array
          items: {$ref: '#/components/schemas/Group'}
          maxItems: 8192
          default: []
          description: Unlike slots, in this order, in place of the three fields above.
        nodes:
          type: array
          items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          default: []
        racks:
          type: array
          items: {type: string, maxLength: 1024}
          default: []
        strict: {type: boolean, default: false}
        runtime:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
        topology:
          enum: [pack, spread]
          default: pack
        priority: {type: integer, minimum: -1000000, maximum: 1000000, default: 0}
        wait: {type: boolean, default: true}
        time_limit:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
          description: A promise to release within this time. It lets the request backfill.
        avoid:
          type: array
          items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          default: []
          description: Nodes to use only if no others will do.
        replaces:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: An allocation that is released in the same step, so that nobody younger slips
            in.
        age:
          anyOf:
          - {type: number, minimum: 0}
          - {type: 'null'}
          default: null
          description: When the job was accepted, in Unix seconds. Only the job driver may set it.
        signature:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: 'Only in logs of format 1: equal for jobs that run the same command.'
        capabilities:
          type: array
          items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          maxItems: 64
          default: []
          description: What each node must list in its report.
        even: {type: boolean, default: false, description: 'Put equally many slots on each node that
            is used, if what is free allows it.'}
        avoid_for:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
          description: Wait so long for other nodes than those to `avoid`, provided that they could ever
            hold it.
        user:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
          description: Whose use it counts as. A verified sender's is their own.
        preemptible: {type: boolean, default: false, description: 'Only the job driver sets this, `parent`
            and `waited`.'}
        parent:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: The running job that submitted its job, and may be waiting for it.
        waited:
          anyOf:
          - {type: number, minimum: 0}
          - {type: 'null'}
          default: null
          description: For work that was pre-empted, the seconds that it has waited so far.
        more: {type: integer, minimum: 0, exclusiveMaximum: 8192, default: 0, description: 'Further slots
            like its last, which it takes while there is room. Only the job driver sets

            this and `resizes`.'}
        resizes: {type: integer, minimum: 0, default: 0, description: 'How often its gang has lately
            changed size. Above 0, it keeps what it can of `replaces`.'}
        lasts:
          anyOf:
          - {type: number, minimum: 0, maximum: 315360000}
          - {type: 'null'}
          default: null
          description: 'The seconds that a node which ends must have left. Default: `time_limit`, or
            else 60.'
      required: [allocation]
      additionalProperties: false
    Group:
      title: Group
      description: Some of a request's slots, with needs of their own. With `node`, they must be there.
      type: object
      properties:
        count: {type: integer, minimum: 1, maximum: 8192, default: 1}
        resources:
          default: {}
          allOf:
          - {$ref: '#/components/schemas/Resources'}
        per_node:
          anyOf:
          - {type: integer, minimum: 1, maximum: 8192}
          - {type: 'null'}
          default: null
        node:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
      required: []
      additionalProperties: false
    ReleaseAllocation:
      title: ReleaseAllocation
      description: Give back a granted allocation, or withdraw a waiting one.
      type: object
      properties:
        allocation: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [allocation]
      additionalProperties: false
    UpdateAllocations:
      title: UpdateAllocations
      description: Give a job's allocations the fields that are not null. Only the job driver sends it.
      type: object
      properties:
        priority:
          anyOf:
          - {type: integer, minimum: -1000000, maximum: 1000000}
          - {type: 'null'}
          default: null
        time_limit:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        lasts:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
      required: []
      additionalProperties: false
    CreatePool:
      title: CreatePool
      description: Name a range of `count` ports from `first`, which every host has once.
      type: object
      properties:
        pool: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        first: {type: integer, minimum: 1, maximum: 65535}
        count: {type: integer, minimum: 1, maximum: 65535}
      required: [pool, first, count]
      additionalProperties: false
    DestroyPool:
      title: DestroyPool
      description: Forget a pool that has no leases.
      type: object
      properties:
        pool: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [pool]
      additionalProperties: false
    ResolveCluster:
      title: ResolveCluster
      description: Lease a port for a worker on each node that owns part of a data set, and one for a
        chief.
      type: object
      properties:
        lease: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        dataset: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        pool:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
      required: [lease, dataset]
      additionalProperties: false
    AcquirePorts:
      title: AcquirePorts
      description: Lease so many ports on each node, all or none. Each is bind-tested on its node.
      type: object
      properties:
        lease: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        nodes:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties: {type: integer, minimum: 1, maximum: 65535}
          maxProperties: 8192
          minProperties: 1
        pool:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: Without it, ports come from each node's own range.
      required: [lease, nodes]
      additionalProperties: false
    ReleasePorts:
      title: ReleasePorts
      description: End a lease. Releasing one that does not exist does nothing.
      type: object
      properties:
        lease: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [lease]
      additionalProperties: false
    DrainNode:
      title: DrainNode
      description: Give a node no new work. What runs there carries on.
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        reason:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
      required: [node]
      additionalProperties: false
    ResumeNode:
      title: ResumeNode
      description: End a node's drain or suspension, and lift the quarantine of its devices.
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [node]
      additionalProperties: false
    StopNode:
      title: StopNode
      description: Tell a node to shut down. It must be drained, with nothing allocated.
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [node]
      additionalProperties: false
    RemoveNode:
      title: RemoveNode
      description: Forget a node that is gone, and its drain. If it comes back, it joins as a new one.
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [node]
      additionalProperties: false
    SetQuota:
      title: SetQuota
      description: Set some fields of a quota. The others stay as they are.
      type: object
      properties:
        user:
          anyOf:
          - {type: string, maxLength: 1024, minLength: 1}
          - {type: 'null'}
          default: null
        group:
          anyOf:
          - {type: string, maxLength: 1024, minLength: 1}
          - {type: 'null'}
          default: null
        default: {type: boolean, default: false}
        gpus:
          anyOf:
          - {type: number, minimum: 0, maximum: 1000000000}
          - {type: 'null'}
          default: null
        cpus:
          anyOf:
          - {type: number, minimum: 0, maximum: 1000000000}
          - {type: 'null'}
          default: null
        jobs:
          anyOf:
          - {type: integer, minimum: 0, maximum: 1000000000}
          - {type: 'null'}
          default: null
          description: How many may run at once. Each running task of an array counts.
        guarantee:
          anyOf:
          - {type: number, minimum: 0, maximum: 1000000000}
          - {type: 'null'}
          default: null
          description: GPUs that others may use only until they are wanted.
        share:
          anyOf:
          - {type: number, minimum: 0.001, maximum: 1000000}
          - {type: 'null'}
          default: null
          description: Recent use is divided by it. The default is 1.
        max_time:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
        max_priority:
          anyOf:
          - {type: integer, minimum: -1000000, maximum: 1000000}
          - {type: 'null'}
          default: null
        members:
          anyOf:
          - type: array
            items: {type: string, maxLength: 1024, minLength: 1}
            maxItems: 10000
          - {type: 'null'}
          default: null
        unset:
          type: array
          items:
            enum: [cpus, gpus, guarantee, jobs, max_priority, max_time, share]
          maxItems: 16
          default: []
          description: Fields to take away. One that is also given gets that value.
      required: []
      additionalProperties: false
    ClearQuota:
      title: ClearQuota
      description: Remove a quota.
      type: object
      properties:
        user:
          anyOf:
          - {type: string, maxLength: 1024, minLength: 1}
          - {type: 'null'}
          default: null
        group:
          anyOf:
          - {type: string, maxLength: 1024, minLength: 1}
          - {type: 'null'}
          default: null
        default: {type: boolean, default: false}
      required: []
      additionalProperties: false
    SetConfig:
      title: SetConfig
      description: Change one setting.
      type: object
      properties:
        key: {type: string, maxLength: 1024}
        value:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: number}
      required: [key, value]
      additionalProperties: false
    ReportSupply:
      title: ReportSupply
      description: Say for 20 seconds which nodes can be had. Meanwhile nobody else may report these
        kinds.
      type: object
      properties:
        provisioner: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        offers:
          type: array
          items: {$ref: '#/components/schemas/Offer'}
          maxItems: 32
          default: []
      required: [provisioner]
      additionalProperties: false
    Offer:
      title: Offer
      description: A kind of node. A null `memory` or `capabilities` is not known yet, and counts as
        enough.
      type: object
      properties:
        kind: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        cpus: {type: number, minimum: 0.001, maximum: 1000000}
        memory:
          anyOf:
          - {type: integer, minimum: 0, maximum: 1099511627776}
          - {type: 'null'}
          default: null
        gpus: {type: integer, minimum: 0, maximum: 256, default: 0}
        gpu_model:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
        gpu_memory:
          anyOf:
          - {type: integer, minimum: 0, maximum: 1099511627776}
          - {type: 'null'}
          default: null
        devices:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties: {type: integer, minimum: 0, maximum: 256}
          maxProperties: 8
          default: {}
        rack:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
        runtime:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
        capabilities:
          anyOf:
          - type: array
            items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
            maxItems: 64
          - {type: 'null'}
          default: null
        life:
          anyOf:
          - {type: number, minimum: 0, maximum: 315360000}
          - {type: 'null'}
          default: null
          description: The seconds from joining until it ends.
        max: {type: integer, minimum: 0, maximum: 1000, default: 0}
        nodes:
          type: array
          items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          maxItems: 1000
          default: []
          description: Those that exist. Any that the cluster does not know are on their way.
        room: {type: integer, minimum: 0, maximum: 1000, default: 0, description: How many more could
            be started now.}
        note:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
          description: What delays those that are on their way.
        problem:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
          description: Why its latest start failed, until one succeeds.
      required: [kind, cpus]
      additionalProperties: false
    JobAccepted:
      title: JobAccepted
      description: The job is in the log. The ids of all that it will hold begin with `nonce`.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        nonce: {type: string}
        time_limit:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          description: The longest that its user's quota allows, if it gave none.
      required: [job, name, user, labels, nonce]
    JobResolved:
      title: JobResolved
      description: Which node owns which partitions in this attempt, and the folder where each has them.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        attempt: {type: integer}
        partitions:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
        folders:
          type: object
          additionalProperties: {type: string}
        selections:
          type: object
          additionalProperties: {$ref: '#/components/schemas/Selection'}
          default: {}
          description: If the names are too long for a launch, these stand for them, and the lists are
            empty.
        fingerprint:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: With `selections`, that of all the data set's partitions in order.
      required: [job, name, user, labels, attempt, partitions, folders]
    JobStarted:
      title: JobStarted
      description: Every process of an attempt has started.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        attempt: {type: integer}
      required: [job, name, user, labels, attempt]
    JobRetrying:
      title: JobRetrying
      description: The attempt before `attempt` failed or was pre-empted. `attempt` queues after `delay`.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        attempt: {type: integer}
        delay: {type: number}
        reason: {$ref: '#/components/schemas/Reason'}
        failure:
          anyOf:
          - {$ref: '#/components/schemas/Failure'}
          - {type: 'null'}
          default: null
      required: [job, name, user, labels, attempt, delay, reason]
    Failure:
      title: Failure
      description: The process that failed first.
      type: object
      properties:
        rank: {type: integer}
        node: {type: string}
        process: {type: string}
        exit_code:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        signal:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        task:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
      required: [rank, node, process, exit_code]
    JobCancelling:
      title: JobCancelling
      description: The job will end as cancelled, once its processes have stopped.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
      required: [job, name, user, labels]
    JobSucceeded:
      title: JobSucceeded
      description: The job's processes exited with 0.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        attempt: {type: integer}
        exit_code: {type: integer}
        reason:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
          default: null
        failure:
          anyOf:
          - {$ref: '#/components/schemas/Failure'}
          - {type: 'null'}
          default: null
      required: [job, name, user, labels, attempt, exit_code]
    JobFailed:
      title: JobFailed
      description: The job failed, and will not be tried again.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        attempt: {type: integer}
        exit_code: {type: integer}
        reason:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
          default: null
        failure:
          anyOf:
          - {$ref: '#/components/schemas/Failure'}
          - {type: 'null'}
          default: null
      required: [job, name, user, labels, attempt, exit_code]
    JobCancelled:
      title: JobCancelled
      description: The job was cancelled, and its processes have ended.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        attempt: {type: integer}
        exit_code: {type: integer}
        reason:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
          default: null
        failure:
          anyOf:
          - {$ref: '#/components/schemas/Failure'}
          - {type: 'null'}
          default: null
      required: [job, name, user, labels, attempt, exit_code]
    JobForgotten:
      title: JobForgotten
      description: An old job left the services' memory. Its story remains in the log.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
      required: [job, name, user, labels]
    JobUpdated:
      title: JobUpdated
      description: The job has this `name`, and each of the other options that is not null.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        time_limit:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        priority:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        max_parallel:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
      required: [job, name, user, labels]
    JobHeld:
      title: JobHeld
      description: Nothing more of the job starts.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
      required: [job, name, user, labels]
    JobReleased:
      title: JobReleased
      description: The job may start.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
      required: [job, name, user, labels]
    JobRequeuing:
      title: JobRequeuing
      description: The attempt will be followed by another, however its processes end.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        attempt: {type: integer}
        tasks:
          type: object
          additionalProperties: {type: string}
          default: {}
          description: 'For an array: each task that is meant, with the process of its rank 0.'
      required: [job, name, user, labels, attempt]
    JobSignalled:
      title: JobSignalled
      description: These processes, by node, are to get the signal with this number.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        signal: {type: integer}
        processes:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
      required: [job, name, user, labels, signal, processes]
    TaskCancelled:
      title: TaskCancelled
      description: One task of an array is stopped if it runs, and does not start again.
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        labels:
          type: object
          additionalProperties: {type: string}
        task: {type: integer}
      required: [job, name, user, labels, task]
    ProcessesAccepted:
      title: ProcessesAccepted
      description: The processes' ids by node, in the order asked.
      type: object
      properties:
        processes:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
        fences:
          type: object
          additionalProperties: {$ref: '#/components/schemas/Fence'}
          default: {}
          description: Those of the `allocation` that they run within, by node.
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: Whose they are, if an admin starts them beside another user's processes.
      required: [processes]
    ProcessesStopping:
      title: ProcessesStopping
      description: The nodes are being told to stop these. `request` is the command that awaits their
        end.
      type: object
      properties:
        processes:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
        request: {type: string}
        clear: {type: boolean, default: false}
        hasty: {type: boolean, default: false}
      required: [processes, request]
    ProcessesStopped:
      title: ProcessesStopped
      description: Every process of a `process.stop` has ended.
      type: object
      properties:
        processes:
          type: object
          additionalProperties:
            type: array
            items: {$ref: '#/components/schemas/ProcessStatus'}
      required: [processes]
    ProcessStatus:
      title: ProcessStatus
      description: '`state` is `starting`, `running`, `exited`, `lost` or `not_found`.'
      type: object
      properties:
        id: {type: string}
        state: {type: string}
        exit_code:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        pid:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        message:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        usage:
          anyOf:
          - {$ref: '#/components/schemas/Usage'}
          - {type: 'null'}
          default: null
      required: [id, state]
    Usage:
      title: Usage
      description: Cores kept busy and MiB in use, as measured.
      type: object
      properties:
        cpus: {type: number, default: 0}
        memory: {type: integer, default: 0}
        devices:
          type: array
          items: {$ref: '#/components/schemas/DeviceUsage'}
          default: []
      required: []
    DeviceUsage:
      title: DeviceUsage
      description: A device's load from 0 to 1 and its MiB in use, as measured. Unknown is null.
      type: object
      properties:
        type: {type: string}
        id: {type: string}
        load:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        memory:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
      required: [type, id]
    ProcessesCleared:
      title: ProcessesCleared
      description: The last statuses of processes that are now forgotten.
      type: object
      properties:
        processes:
          type: object
          additionalProperties:
            type: array
            items: {$ref: '#/components/schemas/ProcessStatus'}
      required: [processes]
    ProcessesLost:
      title: ProcessesLost
      description: These processes' node is gone, so their end is unknown.
      type: object
      properties:
        processes:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
      required: [processes]
    ProcessesStarted:
      title: ProcessesStarted
      description: A node's news of starts. One event never spans jobs.
      type: object
      properties:
        node: {type: string}
        processes:
          type: array
          items: {$ref: '#/components/schemas/Start'}
      required: [node, processes]
    Start:
      title: Start
      description: One process began.
      type: object
      properties:
        id: {type: string}
        pid: {type: integer}
      required: [id, pid]
    ProcessesExited:
      title: ProcessesExited
      description: A node's news of ends. One event never spans jobs.
      type: object
      properties:
        node: {type: string}
        processes:
          type: array
          items: {$ref: '#/components/schemas/Exit'}
      required: [node, processes]
    Exit:
      title: Exit
      description: 'One process ended, with its whole tree.


        `exit_code` is as a shell gives it: 128+N for signal N, 127 for a missing program, 126 for any

        other failure to start. `cause` is one of:


        - `exit`: it ended by itself, or by a signal that covey did not send;

        - `stopped`: covey had told it to stop before it ended;

        - `time_limit`: the node stopped it at its own `time_limit`;

        - `oom`: there is evidence, which `message` gives, that it was killed for memory;

        - `disk_full`: the node stopped it, since its output would have taken the disk''s last room;

        - `start_failed`: it never ran, and `message` says why;

        - `lost`: the node shut down under it, or does not know its end. `exit_code` may be null.'
      type: object
      properties:
        id: {type: string}
        exit_code:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        time: {type: string, description: 'When the main process ended, by the node''s clock.'}
        cause: {type: string, default: exit}
        signal:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        message:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        warned: {type: boolean, default: false, description: It had had the signal of its `warn`.}
      required: [id, exit_code, time]
    ProcessStuck:
      title: ProcessStuck
      description: A process's tree has outlived SIGKILL. Repeated with each report, until its exit.
      type: object
      properties:
        node: {type: string}
        process: {type: string}
        message: {type: string}
      required: [node, process, message]
    ProcessesAdjusted:
      title: ProcessesAdjusted
      description: Each node is told once its process has started, and again whenever it reconnects.
      type: object
      properties:
        processes:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
        signal:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        time_limit:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
      required: [processes]
    ProcessesQuiet:
      title: ProcessesQuiet
      description: A node's news of processes that have fallen quiet, or are active again.
      type: object
      properties:
        node: {type: string}
        processes:
          type: array
          items: {$ref: '#/components/schemas/Activity'}
      required: [node, processes]
    Activity:
      title: Activity
      description: Whether a process has shown no progress for its `stall`. Later news has more `changes`.
      type: object
      properties:
        id: {type: string}
        quiet: {type: boolean}
        changes: {type: integer}
      required: [id, quiet, changes]
    ProcessesInspected:
      title: ProcessesInspected
      description: A node's answer to `process.inspect`. It has `samples` if the processes are all quiet.
      type: object
      properties:
        node: {type: string}
        round: {type: string}
        processes:
          type: array
          items: {$ref: '#/components/schemas/Activity'}
        samples:
          type: array
          items: {$ref: '#/components/schemas/Sample'}
          default: []
      required: [node, round, processes]
    Sample:
      title: Sample
      description: The main thread's frames in these programs, innermost first, or why there are none.
      type: object
      properties:
        programs:
          type: array
          items: {$ref: '#/components/schemas/Program'}
        frames:
          type: array
          items: {type: string}
          default: []
        problem:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
      required: [programs]
    Program:
      title: Program
      description: A Python in the tree of `process`, or beside it. A launcher there gave it `rank`.
      type: object
      properties:
        process: {type: string}
        rank:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
      required: [process]
    ProcessNoted:
      title: ProcessNoted
      description: A process's latest word on `topic`. It replaces the job's earlier notes on that topic.
      type: object
      properties:
        node: {type: string}
        attempt: {type: integer}
        topic: {type: string}
        note: {type: object}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: Whose process it is, if users are verified.
      required: [node, attempt, topic, note]
    AllocationsUpdated:
      title: AllocationsUpdated
      description: All allocations of the job that is its subject have the fields that are not null.
      type: object
      properties:
        priority:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        time_limit:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        lasts:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
      required: []
    AllocationGranted:
      title: AllocationGranted
      description: Every slot is held until it is released. Slots on one node are consecutive.
      type: object
      properties:
        allocation: {type: string}
        slots:
          type: array
          items: {$ref: '#/components/schemas/Slot'}
        backfilled: {type: boolean, default: false, description: 'Its slots are kept for another, which
            its time limit lets it go before.'}
      required: [allocation, slots]
    Slot:
      title: Slot
      description: The place of one process.
      type: object
      properties:
        node: {type: string}
        devices:
          type: array
          items: {$ref: '#/components/schemas/Assigned'}
          default: []
      required: [node]
    AllocationWaiting:
      title: AllocationWaiting
      description: 'The request is queued: `no_fit` if no present nodes could hold it, `quota`, or `busy`.'
      type: object
      properties:
        allocation: {type: string}
        reason: {$ref: '#/components/schemas/Reason'}
        avoiding: {type: boolean, default: false, description: 'It takes none of the nodes to `avoid`,
            until a later `allocation.waiting` says otherwise.'}
      required: [allocation, reason]
    AllocationPreempted:
      title: AllocationPreempted
      description: Its job must stop what runs there, with its grace, and release it for `claimant`.
      type: object
      properties:
        allocation: {type: string}
        claimant: {type: string, description: The waiting allocation for which room is made.}
        reason: {$ref: '#/components/schemas/Reason'}
        waited: {type: number, default: 0, description: 'The seconds that its work has waited so far,
            which count towards its next start.'}
      required: [allocation, claimant, reason]
    AllocationResizing:
      title: AllocationResizing
      description: Its job must stop what runs there, with its grace, and ask for another in its place.
      type: object
      properties:
        allocation: {type: string}
        reason: {$ref: '#/components/schemas/Reason'}
        ceded:
          type: array
          items: {type: integer}
          default: []
          description: The places of the slots that go to the waiting allocation `claimant`.
        claimant:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
      required: [allocation, reason]
    AllocationReleased:
      title: AllocationReleased
      description: The allocation is gone. `reason` is set if it was revoked.
      type: object
      properties:
        allocation: {type: string}
        reason:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
          default: null
      required: [allocation]
    PoolCreated:
      title: PoolCreated
      description: The pool can be leased from.
      type: object
      properties:
        pool: {type: string}
        first: {type: integer}
        count: {type: integer}
      required: [pool, first, count]
    PoolDestroyed:
      title: PoolDestroyed
      description: The pool is gone.
      type: object
      properties:
        pool: {type: string}
      required: [pool]
    PartitionsAssigned:
      title: PartitionsAssigned
      description: Who owns what for the `cluster.resolve` with the ticket `request`. Its ports come
        next.
      type: object
      properties:
        lease: {type: string}
        request: {type: string}
        partitions:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
        pool:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        sender:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: The command's login, if the broker proved it.
      required: [lease, request, partitions]
    ClusterResolved:
      title: ClusterResolved
      description: '`host:port` by role, held until the lease is released. Workers are in `partitions`''
        order.'
      type: object
      properties:
        lease: {type: string}
        cluster:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
        partitions:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
      required: [lease, cluster, partitions]
    PortsReserved:
      title: PortsReserved
      description: Candidates are held for the command `request` while their nodes test them.
      type: object
      properties:
        lease: {type: string}
        request: {type: string}
        round: {type: integer}
        ports:
          type: object
          additionalProperties:
            type: array
            items: {type: integer}
        hosts:
          type: object
          additionalProperties: {type: string}
        job:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        refused:
          type: object
          additionalProperties:
            type: array
            items: {type: integer}
          default: {}
          description: Ports that earlier rounds found busy, by host.
        pool:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        partitions:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
          default: {}
          description: For `cluster.resolve`, the partitions that each node owns.
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: The lease's verified owner, unless it is a job's.
      required: [lease, request, round, ports, hosts]
    PortsProbed:
      title: PortsProbed
      description: 'A node''s test of one round''s candidates: `busy` are those that it could not bind.'
      type: object
      properties:
        lease: {type: string}
        request: {type: string}
        round: {type: integer}
        node: {type: string}
        busy:
          type: array
          items: {type: integer}
      required: [lease, request, round, node, busy]
    PortsAcquired:
      title: PortsAcquired
      description: The lease holds these ports until it is released.
      type: object
      properties:
        lease: {type: string}
        ports:
          type: object
          additionalProperties:
            type: array
            items: {type: integer}
      required: [lease, ports]
    PortsReleased:
      title: PortsReleased
      description: The lease is gone. `reason` is set if nobody asked for that.
      type: object
      properties:
        lease: {type: string}
        reason:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
          default: null
      required: [lease]
    NodeJoined:
      title: NodeJoined
      description: A node's report of all that it has, sent on each connection and when asked.
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        cpus: {type: number, minimum: 0, maximum: 1000000}
        memory:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
        rack:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        runtime:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        devices:
          type: array
          items: {$ref: '#/components/schemas/Device'}
          default: []
        links:
          type: object
          additionalProperties:
            type: array
            items:
              type: array
              items: {type: string}
          default: {}
          description: 'By type: a matrix over that type''s devices in order, as `nvidia-smi topo -m`
            prints it.'
        datasets:
          type: object
          additionalProperties: {$ref: '#/components/schemas/Dataset'}
          default: {}
        host:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: Equal for nodes that share one network stack, and so one set of ports.
        address: {type: string, default: 127.0.0.1}
        ports:
          type: array
          minItems: 2
          maxItems: 2
          items:
          - {type: integer, minimum: 1, maximum: 65535}
          - {type: integer, minimum: 1, maximum: 65535}
          default: [20000, 29999]
        processes:
          type: array
          items: {type: string}
          default: []
          description: The ids of every process tree that is still alive there.
        leaving: {type: boolean, default: false, description: 'It is stopping its processes in order
            to shut down, and takes no more.'}
        version:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        capabilities:
          type: array
          items: {type: string}
          default: []
          description: What both its runtime and its keeper can do beyond the first release.
        fences:
          type: object
          additionalProperties: {type: string}
          default: {}
          description: 'With many users: how `cores`, `memory`, `processes` and `devices` are each fenced.'
        ends_in:
          anyOf:
          - {type: number, minimum: 0, maximum: 315360000}
          - {type: 'null'}
          default: null
          description: The seconds from this report until it ends, if it knows.
      required: [node, cpus, memory]
    Device:
      title: Device
      description: A device that a node offers. An unknown model or memory is left out, never zero.
      type: object
      properties:
        type: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        id: {type: string}
        model:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        memory:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
        uuid:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: The hardware's own name. Of several nodes that report it, only one hands it out.
        withheld:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: Why it must not be assigned now. The node reports again when that changes.
      required: [type, id]
    Dataset:
      title: Dataset
      description: The files that a node holds of one data set, by their names below the folder `path`.
      type: object
      properties:
        path: {type: string}
        partitions:
          type: array
          items: {type: string}
      required: [path, partitions]
    NodeLeft:
      title: NodeLeft
      description: A node stopped its processes and shut down.
      type: object
      properties:
        node: {type: string}
      required: [node]
    NodeEnding:
      title: NodeEnding
      description: By its report `join`, the node ends so many `seconds` after this event.
      type: object
      properties:
        node: {type: string}
        join: {type: string}
        seconds: {type: number}
      required: [node, join, seconds]
    NodeReady:
      title: NodeReady
      description: The node runs nothing unaccounted for. Follows each report `join` that lists processes.
      type: object
      properties:
        node: {type: string}
        join: {type: string}
      required: [node, join]
    NodeLost:
      title: NodeLost
      description: The node fell silent after the report `join`. It says nothing of a later report.
      type: object
      properties:
        node: {type: string}
        join: {type: string}
      required: [node, join]
    NodeStopping:
      title: NodeStopping
      description: The node is told, once, to shut down. If it hears that, `node.left` follows.
      type: object
      properties:
        node: {type: string}
      required: [node]
    NodeRemoved:
      title: NodeRemoved
      description: The node is forgotten, unless it has reported again since the report `join`.
      type: object
      properties:
        node: {type: string}
        join: {type: string}
      required: [node, join]
    NodeSuspected:
      title: NodeSuspected
      description: Jobs fail there at once that succeed elsewhere. The scheduler may suspend it for a
        while.
      type: object
      properties:
        node: {type: string}
      required: [node]
    NodeDrained:
      title: NodeDrained
      description: 'The node gets no new work: until it is resumed, or for `seconds` if covey suspended
        it.'
      type: object
      properties:
        node: {type: string}
        reason:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        seconds:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
      required: [node]
    NodeResumed:
      title: NodeResumed
      description: The node gets work again.
      type: object
      properties:
        node: {type: string}
      required: [node]
    CommandRejected:
      title: CommandRejected
      description: A command or a query was refused, and had no effect.
      type: object
      properties:
        code: {type: string}
        message: {type: string}
      required: [code, message]
    ServiceStarted:
      title: ServiceStarted
      description: An instance took over. What its predecessor writes after this marker does not count.
      type: object
      properties:
        service: {type: string}
        format: {type: integer, default: 1, description: The format of the log that it writes. No instance
            that knows only earlier ones acts again.}
        boot:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        uptime: {type: number, default: 0, description: 'The monotonic clock of its machine''s `boot`,
            by which a successor keeps the same time.'}
      required: [service]
    QuotaChanged:
      title: QuotaChanged
      description: A quota as it now stands.
      type: object
      properties:
        quota: {$ref: '#/components/schemas/Quota'}
      required: [quota]
    Quota:
      title: Quota
      description: One user's, one group's, or the default for each user. What is null is not set.
      type: object
      properties:
        scope:
          enum: [default, group, user]
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        gpus:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        cpus:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        jobs:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        guarantee:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        share:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        max_time:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        max_priority:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        members:
          type: array
          items: {type: string}
          default: []
      required: [scope]
    QuotaCleared:
      title: QuotaCleared
      description: The quota is gone.
      type: object
      properties:
        scope:
          enum: [default, group, user]
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
      required: [scope]
    ConfigChanged:
      title: ConfigChanged
      description: All the settings as they now stand.
      type: object
      properties:
        config: {$ref: '#/components/schemas/Config'}
      required: [config]
    Config:
      title: Config
      description: The cluster's settings, with durations in seconds. Null is off.
      type: object
      properties:
        queue:
          enum: [fair, fifo]
          default: fair
        preempt-after: {type: number, default: 600}
        hold-after: {type: number, default: 86400}
        idle-gpu-warn:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        idle-gpu-stop:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        resize-after: {type: number, default: 30}
      required: []
    GpusMeasured:
      title: GpusMeasured
      description: 'The readings of held GPUs over the last `seconds`: by `user`, `node` or label, and
        name.'
      type: object
      properties:
        seconds: {type: number}
        use:
          type: object
          additionalProperties:
            type: object
            additionalProperties: {$ref: '#/components/schemas/Measure'}
      required: [seconds, use]
    Measure:
      title: Measure
      description: The GPU seconds that had readings, and the same weighted by their load.
      type: object
      properties:
        measured: {type: number}
        busy: {type: number}
      required: [measured, busy]
    GpusIdle:
      title: GpusIdle
      description: An allocation's GPUs that have had no load for `seconds`, by node. Empty once all
        have.
      type: object
      properties:
        allocation: {type: string}
        gpus:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
        seconds: {type: number}
        stop: {type: boolean, default: false, description: 'They are all of its GPUs, and have reached
            `idle-gpu-stop`.'}
      required: [allocation, gpus, seconds]
    SupplyReported:
      title: SupplyReported
      description: These offers replace the provisioner's earlier ones.
      type: object
      properties:
        provisioner: {type: string}
        offers:
          type: array
          items: {$ref: '#/components/schemas/Offer'}
          default: []
      required: [provisioner]
    GetJob:
      title: GetJob
      description: 'Ask for a job, with the processes of its latest attempt or of `attempt`.


        With `wait`, the answer is held for up to that many seconds: until the job''s revision exceeds

        `after`, or without `after` until the job has ended.'
      type: object
      properties:
        job: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        attempt:
          anyOf:
          - {type: integer, minimum: 1}
          - {type: 'null'}
          default: null
        wait: {type: number, minimum: 0, maximum: 10.0, default: 0}
        after:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        task:
          anyOf:
          - {type: integer, minimum: 0}
          - {type: 'null'}
          default: null
          description: 'For an array: this task''s process, in place of those that run.'
      required: [job]
      additionalProperties: false
    ListTasks:
      title: ListTasks
      description: 'Ask for a page of an array''s tasks so far: all by number, or the `failed` as they
        failed.'
      type: object
      properties:
        job: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        failed: {type: boolean, default: false}
        skip: {type: integer, minimum: 0, default: 0}
        limit: {type: integer, minimum: 1, maximum: 5000, default: 1000}
      required: [job]
      additionalProperties: false
    ListJobs:
      title: ListJobs
      description: 'Ask for the newest `limit` matching jobs, oldest first.


        A reply holds at most 8 MiB. To page back, ask again with `before` set to the first job.'
      type: object
      properties:
        states:
          type: array
          items:
            enum: [cancelled, failed, running, succeeded, waiting]
          default: []
        since:
          anyOf:
          - {type: string, format: date-time}
          - {type: 'null'}
          default: null
        before:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
        limit: {type: integer, minimum: 1, default: 5000}
        user:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
        name:
          anyOf:
          - {type: string, maxLength: 1024}
          - {type: 'null'}
          default: null
        labels:
          type: object
          propertyNames: {maxLength: 1024}
          additionalProperties: {type: string, maxLength: 1024}
          default: {}
        node:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: Only those with this among their `nodes`.
        after:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: Only those that depend on this job.
      required: []
      additionalProperties: false
    PingProcesses:
      title: PingProcesses
      description: Ask how processes stand.
      type: object
      properties:
        processes:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties:
            type: array
            items: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
      required: [processes]
      additionalProperties: false
    ListDevices:
      title: ListDevices
      description: Ask for the ledger.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    ExplainWait:
      title: ExplainWait
      description: Ask why a job, or an outside caller's allocation, waits.
      type: object
      properties:
        job:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
        allocation:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
      required: []
      additionalProperties: false
    ListPorts:
      title: ListPorts
      description: Ask who holds which ports.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    ListNodes:
      title: ListNodes
      description: Ask for every known node.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    ReadOutput:
      title: ReadOutput
      description: 'Ask for one chunk per cursor, together at most `limit` bytes, shared fairly.


        While no cursor has data and none has reached its final end, the node waits up to `wait`.

        A process with a terminal or an output file has only `stdout`; its `stderr` is empty.'
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        cursors:
          type: array
          items: {$ref: '#/components/schemas/Cursor'}
          maxItems: 16384
          minItems: 1
        wait: {type: number, minimum: 0, maximum: 10.0, default: 0}
        limit: {type: integer, minimum: 1, maximum: 1048576, default: 1048576}
        key:
          anyOf:
          - {type: string, maxLength: 256}
          - {type: 'null'}
          default: null
          description: 'For processes beside others: the secret text of their `key_digest`.'
      required: [node, cursors]
      additionalProperties: false
    Cursor:
      title: Cursor
      description: 'A place in one stream: byte `offset`, or the start of its last `tail` lines.'
      type: object
      properties:
        process: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        stream:
          enum: [stderr, stdout]
          default: stdout
        offset: {type: integer, minimum: 0, default: 0}
        tail:
          anyOf:
          - {type: integer, minimum: 0}
          - {type: 'null'}
          default: null
      required: [process]
      additionalProperties: false
    WriteInput:
      title: WriteInput
      description: 'Give an attached process the input that starts at byte `offset`.


        Bytes that it already has are skipped, so repeating is harmless. The node takes what it can

        within `wait`, and `eof` counts once all is taken. `window` is a terminal''s rows and columns.'
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        process: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        offset: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904, default: 0}
        data: {type: string, contentEncoding: base64, maxLength: 699052, default: ''}
        eof: {type: boolean, default: false}
        window:
          anyOf:
          - type: array
            minItems: 2
            maxItems: 2
            items:
            - {type: integer, minimum: 0, maximum: 65535}
            - {type: integer, minimum: 0, maximum: 65535}
          - {type: 'null'}
          default: null
        wait: {type: number, minimum: 0, maximum: 10.0, default: 2}
      required: [node, process]
      additionalProperties: false
    OpenConnection:
      title: OpenConnection
      description: 'Connect to a port on which the job of `process` listens, waiting up to `wait` for
        that.


        Repeating it is harmless. A port on which only others listen is refused with `in_use`.'
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        process: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        port: {type: integer, minimum: 1, maximum: 65535}
        connection:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{32,64}$(?!\n)'}
          - {type: 'null'}
          default: null
          description: A random id, to be kept secret. Without one, the node only looks for the listener.
        wait: {type: number, minimum: 0, maximum: 10.0, default: 0}
      required: [node, process, port]
      additionalProperties: false
    ReadConnection:
      title: ReadConnection
      description: Ask for what the server sent from byte `offset`. The node forgets all that is before
        it.
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        connection: {type: string, pattern: '^[A-Za-z0-9_-]{32,64}$(?!\n)'}
        offset: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904, default: 0}
        wait: {type: number, minimum: 0, maximum: 10.0, default: 0}
      required: [node, connection]
      additionalProperties: false
    WriteConnection:
      title: WriteConnection
      description: 'Send the server the bytes that start at `offset`. Those that it already has are skipped.


        The node takes what it can within `wait`. Once all is taken, `eof` ends this direction.'
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        connection: {type: string, pattern: '^[A-Za-z0-9_-]{32,64}$(?!\n)'}
        offset: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904, default: 0}
        data: {type: string, contentEncoding: base64, maxLength: 699052, default: ''}
        eof: {type: boolean, default: false}
        wait: {type: number, minimum: 0, maximum: 10.0, default: 0}
      required: [node, connection]
      additionalProperties: false
    CloseConnection:
      title: CloseConnection
      description: Let go of a connection. Unless it was sent its `eof`, the server sees it reset.
      type: object
      properties:
        node: {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
        connection: {type: string, pattern: '^[A-Za-z0-9_-]{32,64}$(?!\n)'}
      required: [node, connection]
      additionalProperties: false
    GetCluster:
      title: GetCluster
      description: Ask for the key that seals environments, and for the services' version.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    GetDriverStatus:
      title: GetDriverStatus
      description: Ask how far the job driver has come.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    GetSchedulerStatus:
      title: GetSchedulerStatus
      description: Ask how far the device scheduler has come.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    GetAllocatorStatus:
      title: GetAllocatorStatus
      description: Ask how far the port allocator has come.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    GetManagerStatus:
      title: GetManagerStatus
      description: Ask how far the process manager has come.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    IssueToken:
      title: IssueToken
      description: 'Ask for a token, or for the one of that user, role and name again.


        The name `local` is for a node that vouches for a Unix user. With the role `node`, `user` is
        the

        node''s name, and `secret` is the password that the node has chosen.'
      type: object
      properties:
        role: {$ref: '#/components/schemas/covey_schemas.senders.Role'}
        user: {type: string, pattern: '^[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,63}$(?!\n)'}
        name:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
        expires:
          anyOf:
          - {type: integer}
          - {type: number}
          - {type: string}
          - {type: 'null'}
          default: null
          description: From now, or `never`. By default a person's token lasts 90 days.
        secret:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
      required: [role, user]
      additionalProperties: false
    covey_schemas.senders.Role:
      title: Role
      description: '`join` is the shared token, which can only be traded for a node''s own.'
      enum: [admin, join, node, observe, submit]
    RevokeToken:
      title: RevokeToken
      description: Revoke the tokens with this name, this user, or both, and close their connections.
      type: object
      properties:
        name:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          - {type: 'null'}
          default: null
        user:
          anyOf:
          - {type: string, pattern: '^[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,63}$(?!\n)'}
          - {type: 'null'}
          default: null
      required: []
      additionalProperties: false
    ListTokens:
      title: ListTokens
      description: Ask for one's own tokens. An admin gets everyone's.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    ListQuotas:
      title: ListQuotas
      description: Ask for every quota.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    ListConfig:
      title: ListConfig
      description: Ask for the settings.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    GetUsage:
      title: GetUsage
      description: Ask what was held from `since` up to `until`, by `user`, `group`, `node` or `label:KEY`.
      type: object
      properties:
        by: {type: string, maxLength: 2048, default: user}
        since:
          anyOf:
          - {type: string, format: date-time}
          - {type: 'null'}
          default: null
        until:
          anyOf:
          - {type: string, format: date-time}
          - {type: 'null'}
          default: null
      required: []
      additionalProperties: false
    ListIdleGpus:
      title: ListIdleGpus
      description: Ask which held GPUs are idle now. One with no recent reading is not among them.
      type: object
      properties: {}
      required: []
      additionalProperties: false
    GetDemand:
      title: GetDemand
      description: Ask which of these nodes the scheduler would use, in the queue's order and within
        quotas.
      type: object
      properties:
        offers:
          type: array
          items: {$ref: '#/components/schemas/Offer'}
          maxItems: 32
          default: []
        lanes:
          type: object
          propertyNames: {pattern: '^[A-Za-z0-9_-]{1,64}$(?!\n)'}
          additionalProperties: {type: integer, minimum: 0, maximum: 10000}
          default: {}
          description: How many allocations each array could use in all. It queues only the next ones.
      required: []
      additionalProperties: false
    JobView:
      title: JobView
      description: 'A job as `covey show` shows it.


        `phase` refines `state`: `submitted` (not yet seen by the scheduler), `blocked` (by `after` or

        `near`), `held`, `queued`, `backoff`, `starting`, `running`, `stopping` or `ended`. `reason`
        is

        why it waits or ended. `revision` grows with every change.'
      type: object
      properties:
        job: {type: string}
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
        state:
          enum: [cancelled, failed, running, succeeded, waiting]
        phase: {type: string}
        attempt: {type: integer}
        exit_code:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        reason:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
        failure:
          anyOf:
          - {$ref: '#/components/schemas/Failure'}
          - {type: 'null'}
        command:
          type: array
          items: {type: string}
        replicas: {type: integer}
        resources: {type: object}
        priority: {type: integer}
        labels:
          type: object
          additionalProperties: {type: string}
        cwd:
          anyOf:
          - {type: string}
          - {type: 'null'}
        submitted: {type: string}
        started:
          anyOf:
          - {type: string}
          - {type: 'null'}
        ended:
          anyOf:
          - {type: string}
          - {type: 'null'}
        revision: {type: integer}
        processes:
          type: array
          items: {$ref: '#/components/schemas/ProcessView'}
        earlier:
          type: array
          items: {$ref: '#/components/schemas/AttemptView'}
        array:
          anyOf:
          - {$ref: '#/components/schemas/ArrayView'}
          - {type: 'null'}
          default: null
        verified: {type: boolean, default: false, description: The broker proved who `user` is.}
        preemptible: {type: boolean, default: false}
        preemptions: {type: integer, default: 0, description: 'How many of its attempts, or of its tasks''
            attempts, have ended as `preempted`.'}
        last_preemption:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
          default: null
        warning:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
          default: null
          description: 'What is amiss while it runs: `idle_gpu`.'
        spec:
          type: object
          default: {}
          description: 'Its options as they now stand, without its environment and lines. Durations are
            seconds.


            A listing leaves out those that are at their default, or that the fields above have.'
        nodes:
          type: array
          items: {type: string}
          default: []
          description: Where it holds slots, or last ran.
        gpus: {type: number, default: 0, description: 'How many it holds. Without slots, how many one
            run of it asks for.'}
        deadline:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: When a running gang reaches its time limit.
        resizes: {type: integer, default: 0, description: How many of its attempts have ended as `resized`.
            `replicas` is its largest size.}
        ran_before: {type: number, default: 0, description: 'The seconds that it ran at other sizes just
            before this attempt, as its limit counts them.'}
        stalls:
          type: array
          items: {$ref: '#/components/schemas/Stall'}
          default: []
          description: The latest attempts that stalled, with their stacks. A listing leaves them out.
      required: [job, name, user, state, phase, attempt, exit_code, reason, failure, command, replicas,
        resources, priority, labels, cwd, submitted, started, ended, revision, processes, earlier]
    ProcessView:
      title: ProcessView
      description: One process of one attempt. A task has the fields from `task` on, and can be `waiting`.
      type: object
      properties:
        id: {type: string}
        rank: {type: integer}
        role: {type: string}
        node: {type: string}
        address:
          anyOf:
          - {type: string}
          - {type: 'null'}
        pid:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        state: {type: string}
        exit_code:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        devices:
          type: array
          items: {$ref: '#/components/schemas/Assigned'}
        ports:
          type: array
          items: {type: integer}
        task:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        attempt:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        message:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        cause:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: Of its failure, as in `process.exited`, or `cancelled`.
        started:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        ended:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: By its node's clock. Only an array with `replicas` keeps these two.
      required: [id, rank, role, node, address, pid, state, exit_code, devices, ports]
    AttemptView:
      title: AttemptView
      description: An attempt that failed or was pre-empted, and was followed by another.
      type: object
      properties:
        attempt: {type: integer}
        reason: {$ref: '#/components/schemas/Reason'}
        failure:
          anyOf:
          - {$ref: '#/components/schemas/Failure'}
          - {type: 'null'}
        replicas: {type: integer, default: 0, description: How many processes it had.}
      required: [attempt, reason, failure]
    ArrayView:
      title: ArrayView
      description: An array's counts, its failed tasks as ranges, and the first of those in full.
      type: object
      properties:
        total: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer}
        running: {type: integer}
        waiting: {type: integer}
        failed_tasks: {type: string}
        failures:
          type: array
          items: {$ref: '#/components/schemas/ProcessView'}
        cancelled: {type: integer, default: 0, description: 'Those that were cancelled alone, and those
            that the job''s end left undone.'}
        cancelled_tasks: {type: string, default: '', description: 'Those that were cancelled alone, as
            ranges: the first 1,000, and one that was asked for.'}
        waiting_tasks: {type: string, default: '', description: 'Those that are yet to start, or to start
            again, as ranges.'}
        retrying: {type: integer, default: 0, description: 'Those of `waiting` that have failed, and
            pause before their next try.'}
      required: [total, succeeded, failed, running, waiting, failed_tasks, failures]
    Stall:
      title: Stall
      description: An attempt, of a job or of its `task`, that made no progress. The commonest stack
        is last.
      type: object
      properties:
        attempt: {type: integer}
        task:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        time: {type: string}
        message: {type: string}
        stacks:
          type: array
          items: {$ref: '#/components/schemas/Stack'}
      required: [attempt, task, time, message, stacks]
    Stack:
      title: Stack
      description: 'Where `ranks`, such as `0-2,5`, stood: innermost frame first. Or why that is unknown.'
      type: object
      properties:
        ranks: {type: string}
        count: {type: integer}
        frames:
          type: array
          items: {type: string}
        problem:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
      required: [ranks, count, frames]
    Statuses:
      title: Statuses
      description: Statuses by node, in the order asked.
      type: object
      properties:
        processes:
          type: object
          additionalProperties:
            type: array
            items: {$ref: '#/components/schemas/ProcessStatus'}
      required: [processes]
    Ledger:
      title: Ledger
      description: Who holds what.
      type: object
      properties:
        types:
          type: array
          items: {$ref: '#/components/schemas/DeviceTypeView'}
        devices:
          type: array
          items: {$ref: '#/components/schemas/DeviceView'}
        nodes:
          type: array
          items: {$ref: '#/components/schemas/CapacityView'}
      required: [types, devices, nodes]
    DeviceTypeView:
      title: DeviceTypeView
      description: The totals of one type of device.
      type: object
      properties:
        type: {type: string}
        allowed: {type: integer}
        used: {type: number}
        free: {type: number}
        chooser: {type: string}
      required: [type, allowed, used, free, chooser]
    DeviceView:
      title: DeviceView
      description: One line of the ledger. `state` is `free`, `shared`, `used` or `withheld`.
      type: object
      properties:
        node: {type: string}
        type: {type: string}
        id: {type: string}
        state: {type: string}
        free: {type: number}
        model:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        memory:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        reason:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        holders:
          type: array
          items: {$ref: '#/components/schemas/Holder'}
          default: []
      required: [node, type, id, state, free]
    Holder:
      title: Holder
      description: An allocation's part in one device.
      type: object
      properties:
        allocation: {type: string}
        job:
          anyOf:
          - {type: string}
          - {type: 'null'}
        share: {type: number}
        since: {type: string}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
      required: [allocation, job, share, since]
    CapacityView:
      title: CapacityView
      description: How much of one node is allocated. `state` is why it gets no work, or `ready`.
      type: object
      properties:
        node: {type: string}
        state: {type: string}
        cpus: {type: number}
        cpus_used: {type: number}
        memory: {type: integer}
        memory_used: {type: integer}
      required: [node, state, cpus, cpus_used, memory, memory_used]
    Explanation:
      title: Explanation
      description: Why an allocation waits. `reason` is null if it is granted.
      type: object
      properties:
        allocation: {type: string}
        reason:
          anyOf:
          - {$ref: '#/components/schemas/Reason'}
          - {type: 'null'}
        need: {type: string}
        groups:
          type: array
          items: {$ref: '#/components/schemas/Shortfall'}
          default: []
        ahead:
          type: array
          items: {type: string}
          default: []
          description: The first few of the `ahead_count` jobs or allocations before it in the queue.
        ahead_count: {type: integer, default: 0}
        remedy:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        holders:
          type: array
          items: {type: string}
          default: []
          description: The first few of the `holder_count` jobs or allocations on the nodes where it
            could run.
        holder_count: {type: integer, default: 0}
        place:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
          description: Its place in the queue, from 1. Null if it could never start as things are.
        rule:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: What puts it there.
        users:
          type: object
          additionalProperties: {type: string}
          default: {}
          description: Whose the jobs in `ahead` and `holders` are.
        quota:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: The quota that keeps it waiting.
        starts_in:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          description: Seconds until it starts if all jobs use their whole time limits, and no others
            go ahead.
        bound:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: How long it can be passed.
        size:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: 'For an elastic gang: how many slots it has or will get, and why.'
        supply:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: 'While a provisioner runs: that a node is on its way for it, or why none is.'
      required: [allocation, reason, need]
    Shortfall:
      title: Shortfall
      description: Nodes that cannot take a process now, all for the same reason.
      type: object
      properties:
        nodes:
          type: array
          items: {type: string}
          description: The first few of `count`.
        count: {type: integer}
        problem: {type: string}
      required: [nodes, count, problem]
    PortsView:
      title: PortsView
      description: Every lease and pool.
      type: object
      properties:
        leases:
          type: array
          items: {$ref: '#/components/schemas/LeaseView'}
        pools:
          type: array
          items: {$ref: '#/components/schemas/PoolView'}
          default: []
      required: [leases]
    LeaseView:
      title: LeaseView
      description: One lease. `state` is `testing` or `held`.
      type: object
      properties:
        lease: {type: string}
        state: {type: string}
        job:
          anyOf:
          - {type: string}
          - {type: 'null'}
        ports:
          type: object
          additionalProperties:
            type: array
            items: {type: integer}
        pool:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: Its job's, or else its verified owner.
      required: [lease, state, job, ports]
    PoolView:
      title: PoolView
      description: One pool, and how many ports its leases hold on all hosts together.
      type: object
      properties:
        pool: {type: string}
        first: {type: integer}
        count: {type: integer}
        leased: {type: integer}
      required: [pool, first, count, leased]
    NodeView:
      title: NodeView
      description: A node as `covey nodes` shows it. `state` is `ready`, `draining` or `lost`.
      type: object
      properties:
        name: {type: string}
        state: {type: string}
        cpus: {type: number}
        memory: {type: integer}
        address: {type: string}
        joined: {type: string}
        rack:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        runtime:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        devices:
          type: array
          items: {$ref: '#/components/schemas/Device'}
          default: []
        processes: {type: integer, default: 0}
        version:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        reason:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        usage:
          anyOf:
          - {$ref: '#/components/schemas/Usage'}
          - {type: 'null'}
          default: null
        fences:
          type: object
          additionalProperties: {type: string}
          default: {}
        ends_in:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          description: The seconds until it ends, if it knows.
        capabilities:
          type: array
          items: {type: string}
          default: []
      required: [name, state, cpus, memory, address, joined]
    Chunk:
      title: Chunk
      description: Bytes from `offset`. `size` is the stream's length now, and `ended` that it is final.
      type: object
      properties:
        process: {type: string}
        stream: {type: string}
        offset: {type: integer}
        data: {type: string, contentEncoding: base64}
        size: {type: integer}
        ended: {type: boolean}
        missing: {type: boolean, default: false, description: 'The process has not arrived at the node
            yet, or its file was pruned or deleted.'}
        exit:
          anyOf:
          - {$ref: '#/components/schemas/Exit'}
          - {type: 'null'}
          default: null
          description: 'With `ended`, for a process beside another: how it ended.'
      required: [process, stream, offset, data, size, ended]
    Written:
      title: Written
      description: 'The process has been given input up to `offset`. `closed`: it will take no more.'
      type: object
      properties:
        offset: {type: integer}
        closed: {type: boolean, default: false}
      required: [offset]
    Opened:
      title: Opened
      description: Whether the job listens on the port. If so, the connection that was asked for is open.
      type: object
      properties:
        listening: {type: boolean}
      required: [listening]
    Piece:
      title: Piece
      description: 'The server''s bytes from `offset`. `ended`: none follow. `reset`: it broke off there.'
      type: object
      properties:
        offset: {type: integer}
        data: {type: string, contentEncoding: base64}
        ended: {type: boolean, default: false}
        reset: {type: boolean, default: false}
      required: [offset, data]
    Sent:
      title: Sent
      description: 'The server has been sent all up to `offset`. `closed`: it will be sent no more.'
      type: object
      properties:
        offset: {type: integer}
        closed: {type: boolean, default: false}
      required: [offset]
    Closed:
      title: Closed
      description: The node has no such connection any more.
      type: object
      properties: {}
      required: []
    ClusterView:
      title: ClusterView
      description: What a client needs before it submits.
      type: object
      properties:
        public_key: {type: string, contentEncoding: base64}
        version: {type: string}
        format: {type: integer, default: 1, description: 'That of the log which the services write. From
            3 on, `job.submit` takes `parent`.'}
      required: [public_key, version]
    ServiceStatus:
      title: ServiceStatus
      description: The last offset that a service has folded, and how many commands await their turn.
      type: object
      properties:
        offset: {type: integer}
        backlog: {type: integer}
      required: [offset, backlog]
    IssuedToken:
      title: IssuedToken
      description: '`token` is what `COVEY_TOKEN` takes.'
      type: object
      properties:
        token: {type: string}
        view: {$ref: '#/components/schemas/TokenView'}
      required: [token, view]
    TokenView:
      title: TokenView
      description: A token, without its secret. `state` is `valid`, `expired` or `revoked`.
      type: object
      properties:
        name: {type: string}
        role: {type: string}
        state: {type: string}
        created: {type: string}
        user:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        expires:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
      required: [name, role, state, created]
    QuotaView:
      title: QuotaView
      description: A quota, and what its user or its group's members hold now.
      type: object
      properties:
        scope:
          enum: [default, group, user]
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
        gpus:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        cpus:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        jobs:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        guarantee:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        share:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        max_time:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
        max_priority:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        members:
          type: array
          items: {type: string}
          default: []
        gpus_used: {type: number, default: 0}
        cpus_used: {type: number, default: 0}
        jobs_running: {type: integer, default: 0}
      required: [scope]
    UsageReport:
      title: UsageReport
      description: The rows, with the most GPU hours first.
      type: object
      properties:
        rows:
          type: array
          items: {$ref: '#/components/schemas/UsageRow'}
        resolution: {type: number, default: 0, description: 'The seconds of the longest merged period
            that the window cuts. At 0, the rows are exact.'}
      required: [rows]
    UsageRow:
      title: UsageRow
      description: One name's use. `name` is null for what has no user, no group or no such label.
      type: object
      properties:
        name:
          anyOf:
          - {type: string}
          - {type: 'null'}
        gpu_hours: {type: number}
        cpu_hours: {type: number}
        jobs: {type: integer, description: 'Those under way at some time in the window. An array is one,
            and so are all attempts.'}
        gpu_measured_hours: {type: number, default: 0, description: The part of `gpu_hours` for which
            there are readings.}
        gpu_busy_hours:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          description: That part, weighted by the GPUs' load. Null if there are no readings.
      required: [name, gpu_hours, cpu_hours, jobs]
    IdleGpu:
      title: IdleGpu
      description: A held GPU whose readings have all been zero for `seconds`.
      type: object
      properties:
        allocation: {type: string}
        node: {type: string}
        gpu: {type: string}
        seconds: {type: number}
      required: [allocation, node, gpu, seconds]
    Demand:
      title: Demand
      description: What waiting work would use of some offers.
      type: object
      properties:
        start:
          type: object
          additionalProperties: {type: integer}
          default: {}
          description: How many more nodes of each kind.
        needed:
          type: array
          items: {type: string}
          default: []
          description: Those of the offers' nodes, present or on their way, that it counts on.
        unused:
          type: object
          additionalProperties:
            anyOf:
            - {type: number}
            - {type: 'null'}
          default: {}
          description: Those on which nothing is allocated, with the seconds since anything was, if known.
        waiting: {type: integer, default: 0, description: 'How many allocations wait, for whatever reason.'}
      required: []
