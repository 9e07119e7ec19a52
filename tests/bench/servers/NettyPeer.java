import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.*;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.ssl.*;
import io.netty.handler.timeout.IdleStateHandler;
import io.netty.util.concurrent.*;
import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.TimeUnit;
import org.msgpack.core.*;
import org.msgpack.core.buffer.*;

/**
 * The handlers of gateway.lua on Netty. Prints the port that it got.
 *
 * <p>NettyPeer inline|pool [CERTIFICATE KEY]. With "pool", handlers run off the I/O thread, as ours
 * do. Buffers are pooled, the codec is reused, and a read's answers leave in one flush.
 */
public final class NettyPeer {
    private static final int REPORT = 0x0110, DECODE = 0x0111, MIRROR = 0x0112, WAIT = 0x0113;
    private static final int FLAGS_AT = 3, TYPE_AT = 4, LENGTH_AT = 6, BODY_AT = 14;
    private static final int RESPONSE = 0x02, MAX_FRAME = 1 << 20;

    /** A known message is read straight into its class, with no tree of values between. */
    private static final class Report {
        String id;
        long ts;
        double temp;
        int hum, bat;
        int[] samples;

        Report(MessageUnpacker reader) throws IOException {
            for (int pairs = reader.unpackMapHeader(); pairs > 0; pairs--) {
                switch (reader.unpackString()) {
                    case "id" -> id = reader.unpackString();
                    case "ts" -> ts = reader.unpackLong();
                    case "temp" -> temp = reader.unpackDouble();
                    case "hum" -> hum = reader.unpackInt();
                    case "bat" -> bat = reader.unpackInt();
                    case "samples" -> {
                        samples = new int[reader.unpackArrayHeader()];
                        for (int i = 0; i < samples.length; i++) samples[i] = reader.unpackInt();
                    }
                    default -> reader.skipValue();
                }
            }
        }

        long sum() {
            long sum = hum + bat;
            for (int sample : samples) sum += sample;
            return sum;
        }
    }

    /** Only one thread runs handlers, so all connections share it. */
    @ChannelHandler.Sharable
    private static final class Handler extends SimpleChannelInboundHandler<ByteBuf> {
        private final byte[] body = new byte[MAX_FRAME];
        private final ArrayBufferInput input = new ArrayBufferInput(body);
        private final MessageUnpacker reader = MessagePack.newDefaultUnpacker(input);
        private final Output output = new Output();
        private final MessagePacker writer = MessagePack.newDefaultPacker(output);

        @Override
        protected void channelRead0(ChannelHandlerContext context, ByteBuf frame) throws IOException {
            int size = frame.readableBytes() - BODY_AT, wait = 0;
            frame.getBytes(BODY_AT, body, 0, size);
            input.reset(body, 0, size);
            reader.reset(input);
            ByteBuf answer = output.target = context.alloc().ioBuffer().writeBytes(frame, 0, BODY_AT);
            switch (frame.getUnsignedShort(TYPE_AT)) {
                case REPORT -> writer.packMapHeader(2).packString("ok").packBoolean(true)
                        .packString("sum").packLong(new Report(reader).sum());
                case DECODE -> writer.packBoolean(!reader.unpackValue().isNilValue());
                case MIRROR -> writer.packValue(reader.unpackValue());
                case WAIT -> writer.packInt(wait = reader.unpackInt());
                default -> throw new IOException("unknown type");
            }
            writer.flush();
            answer.setByte(FLAGS_AT, RESPONSE).setInt(LENGTH_AT, answer.readableBytes() - LENGTH_AT - 4);
            if (wait == 0) {
                context.write(answer, context.voidPromise());
            } else {
                context.executor().schedule(() -> context.writeAndFlush(answer, context.voidPromise()),
                        wait, TimeUnit.MILLISECONDS);
            }
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext context) {
            context.flush();
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
            context.close();
        }
    }

    /** Has the packer write into a ByteBuf, through one scratch buffer. */
    private static final class Output implements MessageBufferOutput {
        private final MessageBuffer scratch = MessageBuffer.allocate(MAX_FRAME);
        ByteBuf target;

        public MessageBuffer next(int minimumSize) { return scratch; }
        public void writeBuffer(int size) { write(scratch.array(), 0, size); }
        public void write(byte[] bytes, int at, int size) { target.writeBytes(bytes, at, size); }
        public void add(byte[] bytes, int at, int size) { write(bytes, at, size); }
        public void flush() {}
        public void close() {}
    }

    public static void main(String[] arguments) throws Exception {
        EventExecutorGroup pool = arguments[0].equals("pool") ? new DefaultEventExecutorGroup(1) : null;
        SslContext tls = arguments.length == 1 ? null
                : SslContextBuilder.forServer(new File(arguments[1]), new File(arguments[2]))
                        .protocols("TLSv1.3").ciphers(java.util.List.of("TLS_AES_128_GCM_SHA256")).build();
        Handler handler = new Handler();
        Channel listener = new ServerBootstrap()
                .group(new NioEventLoopGroup(1), new NioEventLoopGroup(1))
                .channel(NioServerSocketChannel.class)
                .option(ChannelOption.SO_BACKLOG, 4096)
                .childOption(ChannelOption.TCP_NODELAY, true)
                .childHandler(new ChannelInitializer<Channel>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        if (tls != null) {
                            var secure = tls.newHandler(channel.alloc());
                            secure.setHandshakeTimeoutMillis(0); // a cold JVM needs over 10 s for all
                            channel.pipeline().addLast(secure);
                        }
                        channel.pipeline()
                                .addLast(new IdleStateHandler(960, 0, 0))
                                .addLast(new LengthFieldBasedFrameDecoder(MAX_FRAME, LENGTH_AT, 4))
                                .addLast(pool, handler);
                    }
                })
                .bind("127.0.0.1", 0).sync().channel();
        System.out.println(((InetSocketAddress) listener.localAddress()).getPort());
    }
}
